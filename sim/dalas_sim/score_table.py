"""Scores as a table."""

from __future__ import annotations

from rich.console import Group
from rich.text import Text

from dalas_coordinator.output import tables
from dalas_sim.scoring import Score, SpeakerScore


def score_table(score: Score) -> Group:
    """A row per true speaker, without the columns that have no figures, and a verdict."""
    rows = [_cells(speaker) for speaker in score.speakers]
    headings = [heading for heading in (rows[0] if rows else ()) if any(r[heading] for r in rows)]
    table = tables.table(headings, ([row[heading] for heading in headings] for row in rows))
    table.collapse_padding = True
    found = len(score.speakers) - len(score.misses)
    verdict = f"Found {found} of {len(score.speakers)} speakers"
    verdict += f", and also {', '.join(score.extras)}." if score.extras else ", and nobody else."
    if score.der is not None:
        verdict += f" Diarization error {score.der:.1%}."
    if score.map_error_cm is not None:
        verdict += f" Map error {score.map_error_cm:.1f} cm."
    if score.noises:
        missed = [name for name, match in score.noises.items() if match is None]
        verdict += f" Found {len(score.noises) - len(missed)} of {len(score.noises)} noises"
        verdict += f", and missed {', '.join(missed)}." if missed else "."
    return Group(*[table] * bool(rows), *map(Text, (verdict, *score.notes)))


def _cells(speaker: SpeakerScore) -> dict[str, str]:
    return {
        "True\nspeaker": speaker.id,
        "True x, y\n(m)": "{:.2f}, {:.2f}".format(*speaker.position) if speaker.position else "",
        "Found\nas": speaker.match or "missed",
        "Error\n(cm)": "" if speaker.error_m is None else f"{100 * speaker.error_m:.1f}",
        "Error\n(°)": "" if speaker.error_deg is None else f"{speaker.error_deg:.1f}",
        "Followed": "" if speaker.followed is None else f"{speaker.followed:.0%}",
        "Within\n2 × ±": {None: "", True: "yes", False: "no"}[speaker.covered],
        "Speech\nlost": "" if speaker.lost is None else f"{speaker.lost:.0%}",
        "SIR (dB)\nin → out": _change(speaker.sir_in_db, speaker.sir_out_db, 1),
        "SDR (dB)\nin → out": _change(speaker.sdr_in_db, speaker.sdr_out_db, 1),
        "STOI\nin → out": _change(speaker.stoi_in, speaker.stoi_out, 2),
    }


def _change(before: float | None, after: float | None, digits: int) -> str:
    if before is None and after is None:
        return ""
    return " → ".join("-" if value is None else f"{value:.{digits}f}" for value in (before, after))
