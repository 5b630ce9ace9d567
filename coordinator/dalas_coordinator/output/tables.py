"""Results as tables for a terminal. Users' text is never read as markup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dalas_coordinator.results import NodeReport, Noise, Outcome, Result, Tracks, Turns
from dalas_dsp.arrays import Floats
from dalas_protocol.settings import Settings, describe_settings
from dalas_protocol.traffic import Flow, Traffic

_STYLES = {"ok": "green", "corrected": "cyan", "degraded": "yellow", "dropped": "red"}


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
    return f"{count / 1e6:,.1f} MB" if count >= 1e7 else f"{count / 1e3:,.1f} kB"


def speakers_table(result: Result) -> RenderableType:
    """The speakers, and then whatever else was heard."""
    rows = [
        [
            speaker.id + " (moves)" * speaker.moves,
            *(f"{value:.2f}" for value in speaker.position),
            "ambiguous" if speaker.ambiguous else f"{speaker.uncertainty_m:.3f}",
            _seconds(speaker.turns_s),
            speaker.node,
        ]
        for speaker in result.speakers
    ]
    headings = ["speaker", ">x m", ">y m", ">z m", ">± m", ">speech s", "best node"]
    parts = _counted("speaker", headings, rows)
    if paths := [_ends(s.id, s.path) for s in result.speakers if s.moves and len(s.path)]:
        parts += ["", table(["path of", ">first", ">last"], paths)]
    parts += _noises(result.noises)
    if result.candidates:
        rows = [[f"{v:.2f}" for v in c.position] + [f"{c.proof:.0%}"] for c in result.candidates]
        headings = [">x m", ">y m", ">z m", ">of the proof needed"]
        parts += ["", *_counted("rejected candidate", headings, rows)]
    return Group(*parts)


def _noises(noises: Sequence[Noise]) -> list[RenderableType]:
    rows = [
        [
            noise.id,
            *(f"{value:.2f}" for value in noise.position),
            f"{noise.uncertainty_m:.3f}",
            _seconds(noise.times_s),
        ]
        for noise in noises
    ]
    headings = ["noise", ">x m", ">y m", ">z m", ">± m", ">sound s"]
    return ["", *_counted("noise", headings, rows)] if rows else []


def _counted(noun: str, headings: Sequence[str], rows: list[list[str]]) -> list[RenderableType]:
    """A title that counts the rows, and their table if there are any."""
    title = Text(f"{len(rows)} {noun}{'s' * (len(rows) != 1)}", "bold")
    return [title, table(headings, rows)] if rows else [title]


def _seconds(spans_s: Turns) -> str:
    return f"{sum(stop - start for start, stop in spans_s):.1f}"


def _ends(name: str, path: Floats) -> list[str]:
    return [name, *("{:.1f} s at ({:.2f}, {:.2f})".format(*row) for row in path[[0, -1]])]


def nodes_table(nodes: Iterable[NodeReport]) -> Table:
    rows: list[list[str | Text]] = [
        [
            node.id,
            Text(node.status, _STYLES[node.status]),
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
        *(Text(f"  {n.id} {n.status}: {n.reason}", _STYLES[n.status]) for n in troubled),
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
        [
            *_ends(track.id + " (ambiguous)" * track.ambiguous, track.path),
            str(len(track.turns_s)),
            f"{track.speech_s:.1f}",
        ]
        for track in result.tracks
    ]
    headings = ["track", ">first", ">last", ">turns", ">speech s"]
    return Group(*_counted("track", headings, rows), *_noises(result.noises))
