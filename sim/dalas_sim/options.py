"""The options of a scene: one struct for Python, the command line and sweeps.

Lengths are in metres. This module imports nothing heavy, since `dalas simulate --help` reads it.
"""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from dalas_dsp.errors import InputError
from dalas_protocol.boards import BOARDS, MAX_MICS
from dalas_protocol.validation import checked, unknown

MAX_SPEAKERS = 12
MAX_NOISES = 16
DROPOUT_SPAN = 0.8  # Stretches are lost within this share of a recording, about its middle.
FAULT_OPTIONS = {  # Each kind of fault, and the option that says how many nodes have it.
    kind: f"{kind}_nodes" for kind in ("dropout", "swapped", "gated", "moved", "turned")
}

SceneName = Literal["paper", "paper-distant", "paper-close", "meeting"]
NoiseKind = Literal["typing", "dishes", "knocks", "coughs"]
Told = Literal["layout", "rough", "shapes", "nothing"]
_Side = Annotated[float, Meta(ge=1, le=100)]
_Decay = Annotated[float, Meta(ge=0, le=20)]
_Level = Annotated[float, Meta(ge=-60, le=40)]


def _about(text: str, low: float | None = None, high: float | None = None) -> Meta:
    return Meta(description=text, ge=low, le=high)


class SceneOptions(Struct, frozen=True, kw_only=True):
    """What to simulate. The defaults are the paper's room."""

    scene: Annotated[SceneName, _about("A named set-up; other options override it.")] = "paper"
    seed: Annotated[int, _about("The same seed gives the same scene.", 0)] = 0
    duration_s: Annotated[float, _about("Length of the scene.", 0.1, 12 * 3600)] = 4.0

    room: Annotated[tuple[_Side, _Side, _Side], _about("Size of the room.")] = (6.0, 6.0, 4.0)
    t60: Annotated[
        _Decay | None, _about("The reverberation time in s that the room measures; 0 is anechoic.")
    ] = None
    sabine_t60: Annotated[
        _Decay | None, _about("Or the one from which Sabine's formula gives the walls' absorption.")
    ] = 0.15
    rirs: Annotated[
        tuple[str, ...],
        _about(
            "Measured impulse responses in place of the room model: a file per speaker, "
            "with a channel per microphone. Needs `layout` and `at`."
        ),
    ] = ()

    nodes: Annotated[int, _about("Devices, spread along the walls.", 1, 256)] = 12
    mics: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=MAX_MICS)] | str, ...],
        Meta(
            description="A device's microphones: how many, or the name of a board. "
            "Several kinds are dealt to the nodes in turn.",
            min_length=1,
        ),
    ] = (2,)
    spacing: Annotated[
        float, _about("Distance within a pair, or across a circle of more.", 0.01, 1)
    ] = 0.5
    mic_height: Annotated[float, _about("Height of the microphones.", 0, 100)] = 1.5
    table: Annotated[
        bool, _about("People sit round a table, and the nodes are small recorders on it.")
    ] = False
    layout: Annotated[
        str | None, _about("A network file that gives the room and the microphones instead.")
    ] = None
    layout_error: Annotated[
        float, _about("Standard deviation of each node's true x and y from the declared.", 0, 1)
    ] = 0.0
    heading_error_deg: Annotated[
        float, _about("Standard deviation of each node's true heading from the declared.", 0, 180)
    ] = 0.0
    told: Annotated[
        Told, _about("What the network file tells: the layout, a rough one, shapes, or nothing.")
    ] = "layout"

    speakers: Annotated[int, _about("How many people speak.", 0, MAX_SPEAKERS)] = 2
    at: Annotated[
        tuple[tuple[float, float, float], ...],
        _about("A speaker's position. Speakers without one are placed at random."),
    ] = ()
    gap: Annotated[
        Annotated[float, Meta(gt=0, le=100)] | None,
        _about("Put the second speaker exactly this far from the first."),
    ] = None
    speaker_height: Annotated[
        float | tuple[float, float], _about("Height of the mouths, or its range.")
    ] = 1.5
    speech: Annotated[
        str | None,
        _about("A folder with a file or subfolder per voice, in place of the built-in voices."),
    ] = None
    level_spread_db: Annotated[float, _about("Voices differ in level by up to ± this.", 0, 30)] = (
        0.0
    )
    turns: Annotated[bool, _about("Speakers take turns instead of all talking at once.")] = False
    overlap_s: Annotated[float, _about("Longest overlap between turns.", 0, 1.5)] = 0.5
    walkers: Annotated[int, _about("How many of the speakers pace up and down.", 0)] = 0
    walk_speed: Annotated[float, _about("Their speed in m/s.", 0.05, 3)] = 0.5
    seat_changes: Annotated[
        int, _about("How many of the others move to a new place, once, in silence.", 0)
    ] = 0
    sway: Annotated[
        float, _about("Standard deviation of each mouth's x and y as people sway.", 0, 0.2)
    ] = 0.0
    directional: Annotated[bool, _about("Mouths are quieter and duller from behind.")] = False
    facing_deg: Annotated[
        tuple[float, ...],
        _about("Where people face, anticlockwise from +x, dealt to the speakers in turn."),
    ] = ()
    head_turn_deg: Annotated[
        float, _about("Standard deviation of each head's heading as it turns.", 0, 180)
    ] = 0.0

    snr_db: Annotated[float, _about("One speaker's level over the sensor noise.", -40)] = 40.0
    fan_db: Annotated[_Level | None, _about("Add a fan, at this level relative to a speaker.")] = (
        None
    )
    hum_db: Annotated[_Level | None, _about("Add mains hum, likewise.")] = None
    noises: Annotated[
        tuple[NoiseKind, ...],
        Meta(
            description="Add a source of each of these: typing, dishes, knocks, coughs.",
            max_length=MAX_NOISES,
        ),
    ] = ()
    noise_files: Annotated[
        str | None, _about("Add a source for this audio file, or for each in this folder.")
    ] = None
    noise_db: Annotated[
        _Level, _about("Their level while they sound, relative to a speaker.")
    ] = -10.0
    noise_share: Annotated[float, _about("The share of the time that each sounds.", 0.01, 1)] = 0.2

    rates_hz: Annotated[
        tuple[Annotated[int, Meta(ge=8000, le=192_000)], ...],
        Meta(description="Sample rates, dealt to the nodes in turn.", min_length=1),
    ] = (16_000,)
    offset_s: Annotated[float, _about("Recorders start up to this much late.", 0, 3600)] = 0.0
    drift_ppm: Annotated[float, _about("Their clocks err by up to ± this.", 0, 10_000)] = 0.0
    wander_ppm: Annotated[
        float, _about("Standard deviation of the slow changes in each clock's rate.", 0, 100)
    ] = 0.0
    phase_mismatch_deg: Annotated[
        float, _about("Standard deviation of the phase between a node's microphones.", 0, 90)
    ] = 0.0
    gain_mismatch_db: Annotated[float, _about("Likewise for their gains.", 0, 6)] = 0.0

    dropout_nodes: Annotated[int, _about("How many recorders lose stretches of sound.", 0)] = 0
    dropouts_each: Annotated[int, _about("How many stretches each of them loses.", 1, 100)] = 3
    dropout_s: Annotated[
        tuple[Annotated[float, Meta(ge=0.001, le=600)], ...],
        Meta(description="The length of a lost stretch, or its range.", min_length=1, max_length=2),
    ] = (0.05, 2.0)
    swapped_nodes: Annotated[int, _about("How many swap two channels midway.", 0)] = 0
    gated_nodes: Annotated[int, _about("How many silence whatever is quiet.", 0)] = 0
    gate_db: Annotated[_Level, _about("Their threshold, relative to a speaker.")] = -10.0
    moved_nodes: Annotated[int, _about("How many are moved midway.", 0)] = 0
    node_move: Annotated[float, _about("How far they are moved.", 0.001, 100)] = 0.3
    turned_nodes: Annotated[int, _about("How many are turned midway.", 0)] = 0
    node_turn_deg: Annotated[float, _about("How far they are turned.", 0.1, 180)] = 60.0


# The paper prints no coordinates. These agree with its text, and give input SIRs near Table 1's.
# They are centres of 10 cm cells, as the sharp peaks that it reports suggest.
_NAMED: dict[str, dict[str, Any]] = {
    "paper-distant": {"at": ((3.65, 4.05, 1.5), (1.35, 1.25, 1.5))},
    "paper-close": {"at": ((1.55, 1.65, 1.5), (1.25, 1.25, 1.5))},
    "meeting": {
        "duration_s": 30.0,
        "room": (7.0, 5.0, 2.8),
        "sabine_t60": 0.4,
        "table": True,
        "speakers": 4,
        "turns": True,
        "level_spread_db": 3.0,
        "directional": True,
        "sway": 0.05,
        "head_turn_deg": 30.0,
        "snr_db": 30.0,
    },
}
_IMPLIES: dict[str, dict[str, Any]] = {  # Defaults that differ once an option is on.
    "table": {"nodes": 5, "spacing": 0.12, "mic_height": 0.78, "speaker_height": (1.1, 1.3)},
    "seat_changes": {"turns": True},
    "facing_deg": {"directional": True},
    "head_turn_deg": {"directional": True},
}
NEED_A_ROOM_MODEL = (
    *("t60", "sabine_t60", "table", "gap", "walkers", "seat_changes", "sway", "directional"),
    *("fan_db", "noises", "noise_files", "layout_error", "heading_error_deg"),
    *("moved_nodes", "turned_nodes"),
)
_IN_A_LAYOUT = ("room", "nodes", "mics", "spacing", "mic_height", "speaker_height")


def without_unit(name: str) -> str:
    """The short form of an option's name, which is accepted too: `duration` for `duration_s`."""
    return re.sub(r"_(s|db|hz|ppm|deg)$", "", name)


def option_name(key: str) -> str:
    """The option that `key` spells, with or without hyphens and unit."""
    spelt = key.replace("-", "_")
    return next(
        (name for name in SceneOptions.__struct_fields__ if without_unit(name) == spelt), spelt
    )


def by_option_name(given: Mapping[str, Any]) -> dict[str, Any]:
    """The same values under their options' full names."""
    keys: dict[str, str] = {}
    for key in given:
        if (first := keys.setdefault(option_name(key), key)) != key:
            raise InputError(f"scene: {first} and {key} are the same option; leave one out")
    return {name: given[key] for name, key in keys.items()}


def scene_options(given: Mapping[str, Any]) -> SceneOptions:
    """Validate what a user gave, on top of the named scene. None leaves an option alone."""
    values = by_option_name({k: value for k, value in plain(given).items() if value is not None})
    for name, replaced in (("layout", _IN_A_LAYOUT), ("rirs", ("sabine_t60", "fan_db"))):
        for other in replaced:
            if values.get(name) and other in values:
                raise InputError(f"scene: {other} cannot be combined with {name}; leave one out")
    if values.keys() >= {"t60", "sabine_t60"}:
        raise InputError("scene: t60 cannot be combined with sabine_t60; leave one out")
    merged = _NAMED.get(str(values.get("scene")), {}) | values
    options = unrelated_options(merged, "scene")
    for name, implied in _IMPLIES.items():
        if getattr(options, name):
            options = replace(options, **{k: v for k, v in implied.items() if k not in merged})
    if options.t60 is not None or options.rirs:
        options = replace(options, sabine_t60=None)
    if options.at and "speakers" not in values:
        options = replace(options, speakers=min(len(options.at), MAX_SPEAKERS))
    _check_together(options)
    return options


def unrelated_options(values: Mapping[str, Any], where: str) -> SceneOptions:
    """Validate each option on its own. One rate, file or position stands for a list of one."""
    values = dict(values)
    for name in values.keys() & {"mics", "rates_hz", "rirs", "facing_deg", "noises", "dropout_s"}:
        if not isinstance(values[name], list):
            values[name] = [values[name]]
    if "noises" in values:
        values["noises"] = _words(values["noises"])
        for kind in values["noises"]:
            if kind not in get_args(NoiseKind):
                raise InputError(f"{where}: {unknown('noise', kind, get_args(NoiseKind))}")
    if "mics" in values:
        values["mics"] = [_kind(word, where) for word in _words(values["mics"])]
    if isinstance(at := values.get("at"), list) and at and isinstance(at[0], int | float):
        values["at"] = [at]
    return checked(values, SceneOptions, where)


def _words(items: list[Any]) -> list[str]:
    return [word for item in items for word in str(item).replace(",", " ").split()]


def _kind(word: str, where: str) -> int | str:
    if word in BOARDS:
        return word
    if word[0].isalpha():
        raise InputError(f"{where}: mics: {unknown('board', word, BOARDS)}")
    if not (word.isdecimal() and 1 <= int(word) <= MAX_MICS):
        raise InputError(f"{where}: mics = {word}: must be 1 to {MAX_MICS}, or a board's name")
    return int(word)


def plain(value: Any) -> Any:
    """Arrays, tuples, ranges and paths as the lists and text that a TOML file would give."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _check_together(options: SceneOptions) -> None:
    speakers, placed = options.speakers, len(options.at)
    if placed > speakers:
        raise InputError(f"at: gives {placed} positions for {speakers} speakers")
    if options.walkers > speakers:
        raise InputError(f"walkers = {options.walkers}: there are only {speakers} speakers")
    if options.seat_changes > (seated := speakers - options.walkers):
        raise InputError(f"seat_changes = {options.seat_changes}: only {seated} speakers sit")
    if options.gap and options.table:
        raise InputError("gap: cannot be combined with table; place the two with `at`")
    for name in NEED_A_ROOM_MODEL if options.rirs else ():
        if getattr(options, name):
            raise InputError(f"scene: {name} cannot be combined with rirs; leave one out")
    if options.gap and placed > 1:
        raise InputError("gap: cannot move the second speaker, whom `at` already places")
    if options.offset_s >= options.duration_s:
        raise InputError(
            f"offset_s = {options.offset_s:g}: must be less than the scene's "
            f"{options.duration_s:g} s, or a recorder could miss all of it"
        )
    lost_s = options.dropouts_each * max(options.dropout_s)
    if options.dropout_nodes and lost_s > DROPOUT_SPAN * (options.duration_s - options.offset_s):
        raise InputError(
            f"dropout_s: {options.dropouts_each} stretches could lose {lost_s:g} s, which is over "
            f"{DROPOUT_SPAN:.0%} of a recording; make them fewer or shorter, or the scene longer"
        )
    if options.rirs and not (options.layout and len(options.rirs) == placed == speakers):
        raise InputError(
            "rirs: needs a layout, and one file and one `at` position for each speaker; got "
            f"{len(options.rirs)} files, {placed} positions and {speakers} speakers"
        )
