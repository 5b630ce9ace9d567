"""Results as tables for a terminal. Users' text is never read as markup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dalas_coordinator.results import (
    Candidate,
    NodeReport,
    Noise,
    Outcome,
    Result,
    Speaker,
    Tracks,
)
from dalas_coordinator.scene.turns import seconds
from dalas_dsp.arrays import Floats
from dalas_protocol.settings import Settings, describe_settings
from dalas_protocol.traffic import Flow, Traffic

_Row = dict[str, str | None]  # Cells by their headings.
STYLES = {"ok": "green", "corrected": "cyan", "degraded": "yellow", "dropped": "red"}


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    """A heading that starts with > has its column set to the right."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        right = heading.startswith(">")
        made.add_column(heading.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        made.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    return made


def size_text(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def speakers_table(result: Result) -> RenderableType:
    """The speakers, and then whatever else was heard."""
    rows = [
        {
            "speaker": speaker.id + " (moves)" * speaker.moves,
            "name": speaker.name,
            **_whereabouts(speaker),
            ">± m": "ambiguous"
            if speaker.ambiguous and speaker.position
            else _figure(speaker.uncertainty_m, 3),
            ">speech s": _figure(seconds(speaker.turns_s), 1),
            "best node": speaker.node,
        }
        for speaker in result.speakers
    ]
    parts = _counted("speaker", rows)
    if paths := [{"path of": s.id, **_ends(s.path)} for s in result.speakers if s.moves]:
        parts += ["", _filled(paths)] * any(row[">first"] for row in paths)
    parts += _noises(result.noises)
    if result.candidates:
        rows = [
            {**_whereabouts(each), ">of the proof needed": f"{each.proof:.0%}"}
            for each in result.candidates
        ]
        parts += ["", *_counted("rejected candidate", rows)]
    return Group(*parts)


def _noises(noises: Sequence[Noise]) -> list[RenderableType]:
    rows = [
        {
            "noise": noise.id,
            **_whereabouts(noise),
            ">± m": _figure(noise.uncertainty_m, 3),
            ">sound s": _figure(seconds(noise.times_s), 1),
        }
        for noise in noises
    ]
    return ["", *_counted("noise", rows)] if rows else []


def _whereabouts(source: Speaker | Noise | Candidate) -> _Row:
    axes = zip("xyz", source.position or (None,) * 3, strict=True)
    return {f">{axis} m": _figure(value, 2) for axis, value in axes} | _bearing(source.azimuth_deg)


def _bearing(azimuth_deg: float | None) -> _Row:
    return {">bearing °": None if azimuth_deg is None else str(round(azimuth_deg) % 360)}


def _figure(value: float | None, decimals: int) -> str | None:
    return None if value is None else f"{value:.{decimals}f}"


def _filled(rows: Sequence[_Row]) -> Table:
    """Leaves out the columns that no row has a value for."""
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return table(headings, ([row[heading] or "" for heading in headings] for row in rows))


def _counted(noun: str, rows: Sequence[_Row]) -> list[RenderableType]:
    """A title that counts the rows, and their table if there are any."""
    title = Text(f"{len(rows)} {noun}{'s' * (len(rows) != 1)}", "bold")
    return [title, _filled(rows)] if rows else [title]


def _ends(path: Floats) -> _Row:
    ends = ["{:.1f} s at ({:.2f}, {:.2f})".format(*row) for row in (*path[:1], *path[-1:])]
    return dict(zip((">first", ">last"), ends or (None, None), strict=True))


def nodes_table(nodes: Iterable[NodeReport]) -> Table:
    rows: list[list[str | Text]] = [
        [
            node.id,
            Text(node.status, STYLES[node.status]),
            "" if node.duration_s is None else f"{node.duration_s:.1f}",
            "" if node.rate_hz is None else str(node.rate_hz),
            "" if node.offset_s is None else f"{node.offset_s:.3f}",
            node.reason,
        ]
        for node in nodes
    ]
    return table(["node", "status", ">length s", ">rate Hz", ">starts s", "reason"], rows)


def traffic_line(traffic: Traffic) -> Text:
    resent = f" ({size_text(traffic.resent_bytes)} of it resent)" if traffic.resent_bytes else ""
    return Text(
        f"Sent: ring {size_text(traffic.ring_bytes)}, control {size_text(traffic.control_bytes)}, "
        f"audio {size_text(traffic.audio_bytes)}{resent}. "
        f"The raw audio is {size_text(traffic.raw_audio_bytes)}."
    )


def traffic_tables(traffic: Traffic) -> RenderableType:
    links: dict[tuple[str, str], list[Flow]] = {}
    kinds: dict[tuple[str, str], list[Flow]] = {}
    for flow in traffic.flows:
        ends = flow.sender or "coordinator", flow.receiver or "coordinator"
        links.setdefault(ends, []).append(flow)
        kinds.setdefault((flow.category, flow.kind), []).append(flow)
    by_link, by_kind = (
        table(
            [*headings, ">frames", ">bytes"], ([*key, *_sums(f)] for key, f in sorted(rows.items()))
        )
        for headings, rows in ((["from", "to"], links), (["part", "kind"], kinds))
    )
    return Group(by_link, "", by_kind, "", traffic_line(traffic))


def _sums(flows: Sequence[Flow]) -> list[str]:
    return [f"{sum(f.frames for f in flows):,}", f"{sum(f.bytes for f in flows):,}"]


def outcome_summary(outcome: Outcome) -> RenderableType:
    """The nodes that need attention, any notes, and the bytes."""
    counts = Counter(node.status for node in outcome.nodes)
    troubled = [node for node in outcome.nodes if node.status != "ok"]
    return Group(
        Text("Nodes: " + ", ".join(f"{count} {status}" for status, count in counts.items()) + "."),
        *(Text(f"  {n.id} {n.status}: {n.reason}", STYLES[n.status]) for n in troubled),
        *(Text(note, "yellow") for note in outcome.notes),
        traffic_line(outcome.traffic),
    )


def settings_table(current: Settings | None = None) -> Table:
    """Every setting, with its value in each preset or else its current one."""
    described = describe_settings()
    columns = ["value"] if current else list(described[0].presets)
    rows = [
        [
            entry.name,
            *map(str, [getattr(current, entry.name)] if current else entry.presets.values()),
            entry.unit,
            entry.meaning,
        ]
        for entry in described
    ]
    made = table(["setting", *columns, "unit", "meaning"], rows)
    for column in made.columns[:-1]:
        column.no_wrap = True
    return made


def tracks_table(result: Tracks) -> RenderableType:
    rows = [
        {
            "track": track.id + " (ambiguous)" * track.ambiguous,
            **_ends(track.path),
            **_bearing(track.azimuth_deg),
            ">turns": str(len(track.turns_s)),
            ">speech s": f"{track.speech_s:.1f}",
        }
        for track in result.tracks
    ]
    return Group(*_counted("track", rows), *_noises(result.noises))
