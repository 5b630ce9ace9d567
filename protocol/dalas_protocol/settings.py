"""Every setting of a round, with its unit, meaning and value in each preset."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from dalas_protocol.validation import checked

MAX_SPEAKERS = 32
RECORDING_ID = "recording"
SPATIAL_MODEL, SEPARATOR = "coherence", "guided"


def _about(meaning: str, unit: str = "", **bounds: Any) -> Meta:
    return Meta(description=meaning, extra_json_schema={"unit": unit}, **bounds)


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are the `robust` preset."""

    preset: Annotated[
        Literal["robust", "paper"], _about("The method, and the defaults of all other settings")
    ] = "robust"
    speakers: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_SPEAKERS)] | Literal["auto"],
        _about("How many people speak, if known"),
    ] = "auto"
    separation: Annotated[
        Literal["local", "cooperative", "none"],
        _about("Extract voices from the best node alone, with its neighbours' audio, or not"),
    ] = "local"
    post_filter: Annotated[
        bool, _about("Gently lower what the beam leaves; off gives a linear output")
    ] = True
    helpers: Annotated[
        Annotated[int, Meta(ge=1, le=7)] | Literal["auto"],
        _about("Cooperative separation: nearby nodes that send audio; auto takes six channels"),
    ] = "auto"
    decoder: Annotated[
        Literal["position", "thesis"], _about("The Viterbi decoder that proposes new sources")
    ] = "position"
    spatial_model: Annotated[
        str, _about("Plug-in that scores a phase: coherence, gaussian or your own", max_length=100)
    ] = SPATIAL_MODEL
    separator: Annotated[
        str, _about("Plug-in that extracts a voice: guided or your own", max_length=100)
    ] = SEPARATOR
    topology: Annotated[
        str, _about("Plug-in that links the nodes: ring, tree or your own", max_length=100)
    ] = "ring"
    recording_id: Annotated[
        str, _about("The file id in speakers.rttm, which a scorer's reference must share")
    ] = RECORDING_ID
    sound_speed: Annotated[float, _about("Speed of sound, c", "m/s", ge=100, le=2000)] = 343.0
    cell_m: Annotated[float, _about("Side of a grid cell", "m", ge=0.005, le=5)] = 0.1
    laps: Annotated[int, _about("Laps of incremental EM after the first, L", ge=1, le=200)] = 2
    psi_bits: Annotated[Literal[8, 32], _about("Size of one cell of ψ on the ring", "bits")] = 8
    frame_samples: Annotated[
        Literal[256, 384, 512, 1024, 2048], _about("STFT length at 16 kHz, K", "samples")
    ] = 384
    window: Annotated[Literal["hann", "rectangular"], _about("STFT window")] = "hann"
    band_low_hz: Annotated[float, _about("Lowest frequency used", "Hz", ge=0, le=8000)] = 150.0
    band_high_hz: Annotated[float, _about("Highest frequency used", "Hz", ge=0, le=8000)] = 7000.0
    variance: Annotated[
        float, _about("Paper preset and gaussian model: spread of a PRP, σ²", ge=0.01, le=4)
    ] = 0.1
    blur_m: Annotated[float, _about("Spread of a source's TDOA, times c", "m", ge=0, le=0.2)] = (
        0.008
    )
    background: Annotated[
        float, _about("Paper preset: share of PRPs that come from no position", ge=0, le=0.99)
    ] = 0.5
    threshold: Annotated[
        float, _about("Paper preset: weight above which a cell is a speaker, Thr", gt=0, lt=1)
    ] = 0.1
    mask_low: Annotated[float, _about("Paper preset: mask threshold T_L", ge=0, le=1)] = 0.2
    mask_high: Annotated[float, _about("Paper preset: mask threshold T_H", ge=0, le=1)] = 0.35

    def __post_init__(self) -> None:
        name = self.recording_id
        if not (name.isprintable() and name.split() == [name] and len(name) <= 200):
            raise ValueError(
                f"recording_id = {name!r} must be 1 to 200 printable characters, without spaces"
            )
        if self.band_high_hz < self.band_low_hz + 100:
            raise ValueError(
                f"band_high_hz = {self.band_high_hz:g} must be at least 100 Hz above "
                f"band_low_hz = {self.band_low_hz:g}"
            )
        if self.preset == "paper" and self.spatial_model != SPATIAL_MODEL:
            raise ValueError(
                f"spatial_model = {self.spatial_model!r} needs the robust preset; the paper's "
                "method has its own model"
            )
        if self.mask_high < self.mask_low:
            raise ValueError(f"mask_low = {self.mask_low:g} exceeds mask_high = {self.mask_high:g}")


PRESETS: dict[str, dict[str, Any]] = {
    "robust": {},
    "paper": {
        "laps": 4,
        "psi_bits": 32,
        "frame_samples": 1024,
        "window": "rectangular",
        "band_low_hz": 0.0,
        "band_high_hz": 8000.0,
        "variance": 0.04,
        "blur_m": 0.0,
        "background": 0.0,
    },
}


def resolve_settings(layers: Iterable[Mapping[str, Any]], where: str = "settings") -> Settings:
    """The chosen preset, overridden by each layer in turn. A value of None leaves a key alone."""
    given = {key: value for layer in layers for key, value in layer.items() if value is not None}
    for key in given.keys() & {"speakers", "helpers"}:
        if str(given[key]).strip().isdecimal():
            given[key] = int(given[key])
    preset = PRESETS.get(str(given.get("preset", "robust")), {})
    return checked(preset | given, Settings, where)


class Description(Struct, frozen=True):
    name: str
    unit: str
    meaning: str
    presets: dict[str, Any]


def describe_settings() -> list[Description]:
    schema = msgspec.json.schema_components([Settings])[1]["Settings"]["properties"]
    presets = {name: resolve_settings([{"preset": name}]) for name in PRESETS}
    return [
        Description(
            name,
            field["unit"],
            field["description"]
            + (f" ({', '.join(map(str, field['enum']))})" if "enum" in field else ""),
            {preset: getattr(settings, name) for preset, settings in presets.items()},
        )
        for name, field in schema.items()
    ]
