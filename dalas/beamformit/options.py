"""BeamformIt's options, under its own names and defaults, and the text files that it reads."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from dalas_dsp.errors import InputError
from dalas_protocol.validation import checked, read_text

SHORT_NAMES = {
    "s": "show_id",
    "c": "channels_file",
    "i": "source_dir",
    "o": "result_dir",
    "r": "scroll_size",
    "w": "window_size",
}

Flag = Literal[0, 1]
Milliseconds = Annotated[float, Meta(ge=10, le=10_000)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]


class Options(Struct, frozen=True, kw_only=True):
    show_id: Annotated[str, Meta(min_length=1, description="Key in the channels file.")]
    channels_file: Annotated[str, Meta(description="Lines of: id file1 file2 ...")]
    result_dir: Annotated[str, Meta(min_length=1, description="Where <id>.wav and the rest go.")]
    source_dir: Annotated[str, Meta(description="Put before each listed file.")] = ""
    scroll_size: Annotated[Milliseconds, Meta(description="Hop, ms.")] = 250
    window_size: Annotated[Milliseconds, Meta(description="Window, ms.")] = 500
    delays_margin: Annotated[float, Meta(gt=0, le=500, description="Largest delay, ms.")] = 30
    nbest_amount: Annotated[int, Meta(ge=1, le=32, description="Peaks per channel.")] = 4
    do_compute_reference: Annotated[int, Meta(ge=0, le=2, description="0 fixed, 1 best.")] = 1
    reference_channel: Annotated[int, Meta(ge=0, description="The fixed one, from 0.")] = 0
    do_compute_skew: Annotated[Flag, Meta(description="1 keeps offsets out of .del.")] = 0
    skew_margin: Annotated[float, Meta(gt=0, le=60_000, description="Offsets tried first, ms.")] = (
        1000
    )
    do_optimum_delays: Annotated[Flag, Meta(description="0 takes each highest peak.")] = 1
    do_noise_threshold: Annotated[
        Literal[0, 1, 2], Meta(description="0 off, 1 noise_percent, 2 min_xcorr.")
    ] = 0
    noise_percent: Annotated[float, Meta(ge=0, lt=100, description="Weakest frames, %.")] = 10
    min_xcorr: Annotated[float, Meta(ge=0, le=1, description="Least correlation.")] = 0.1
    do_acoustic_modelling: Annotated[
        Literal[0, 1, 2], Meta(description="0 none, 1 Viterbi, 2 prefer nearby peaks.")
    ] = 1
    decoder: Annotated[
        Literal["recurring", "thesis"], Meta(description="Which Viterbi: recurring or thesis.")
    ] = "recurring"
    trans_weight_nbest: Annotated[Weight, Meta(description="Continuity, first pass.")] = 25
    trans_weight_multi: Annotated[Weight, Meta(description="Continuity, second pass.")] = 25
    delay_variance: Annotated[float, Meta(ge=0, description="What is nearby, samples.")] = 5
    do_adapt_weights: Annotated[Flag, Meta(description="0 weights channels equally.")] = 1
    do_adapt_filters: Annotated[Flag, Meta(description="0 uses one number per channel.")] = 1
    do_avoid_bad_frames: Annotated[Flag, Meta(description="Mute channels that disagree.")] = 0
    bad_frames_ratio: Annotated[float, Meta(ge=1, description="By this factor.")] = 10
    do_use_uem_file: Annotated[Flag, Meta(description="Keep to uem_file, if given.")] = 1
    uem_file: Annotated[str, Meta(description="Lines of: id channel start_s end_s.")] = ""
    do_write_sph_files: Annotated[Flag, Meta(description="0 writes delays only.")] = 1
    output_format: Annotated[
        Literal[0, 1, 2, 3], Meta(description="0 as input, 1 SPHERE, 2 WAV, 3 float WAV.")
    ] = 0
    output_second_wav: Annotated[Flag, Meta(description="Write the second beam.")] = 0
    do_indiv_channels: Annotated[Flag, Meta(description="Write each aligned channel.")] = 0
    do_signal_quality: Annotated[Flag, Meta(description="Score the channels in .info.")] = 0
    do_delays_padding: Annotated[Flag, Meta(description="Repeat the last row of delays.")] = 1
    extra_delays_padding: Annotated[
        int, Meta(ge=0, le=1_000_000, description="Rows past the end.")
    ] = 10
    print_features: Annotated[Flag, Meta(description="Print the options.")] = 1
    print_level: Annotated[int, Meta(ge=0, description="0 details, 1 summary, 2 nothing.")] = 1
    do_output_overlap: Annotated[Flag, Meta(description="Only 0.")] = 0
    do_output_residual: Annotated[Flag, Meta(description="Only 0.")] = 0
    ovl_variance: Annotated[float | None, Meta(description="Refused.")] = None
    ref_adapt_ratio: Annotated[float | None, Meta(description="Refused.")] = None

    def beam_settings(self) -> dict[str, Any]:
        modelling = self.do_acoustic_modelling * self.do_optimum_delays
        threshold = self.do_noise_threshold * self.do_optimum_delays
        adapted = "filter" if self.do_adapt_filters else "scalar"
        return {
            "decoder": ("peak", self.decoder, "nearby")[modelling],
            "hop_ms": self.scroll_size,
            "window_ms": self.window_size,
            "max_delay_ms": self.delays_margin,
            "max_skew_s": self.skew_margin / 1000,
            "reference": None if self.do_compute_reference else self.reference_channel + 1,
            "candidates": self.nbest_amount,
            "first_weight": self.trans_weight_nbest,
            "second_weight": self.trans_weight_multi,
            "nearby_samples": self.delay_variance,
            "noise_percent": self.noise_percent * (threshold == 1),
            "min_correlation": self.min_xcorr * (threshold == 2),
            "weights": adapted if self.do_adapt_weights else "equal",
            "reject_ratio": self.bad_frames_ratio if self.do_avoid_bad_frames else None,
        }


def read_options(flags: Mapping[str, str], config_file: str | None) -> Options:
    """The config file's options, overridden by the command line's."""
    where = f"{config_file} and the command line" if config_file else "the command line"
    given = {**(_read_config(config_file) if config_file else {}), **flags}
    options = checked(given, Options, where)
    silent = not options.do_write_sph_files
    viterbi = options.do_optimum_delays and options.do_acoustic_modelling == 1
    refusals = {
        "do_compute_reference": (options.do_compute_reference == 2, "use 0 or 1"),
        "ref_adapt_ratio": ("ref_adapt_ratio" in given, "the reference never changes"),
        "ovl_variance": ("ovl_variance" in given, "it has no effect in BeamformIt either"),
        "do_output_overlap": (options.do_output_overlap, "overlap is not detected"),
        "do_output_residual": (options.do_output_residual, "residuals are not written"),
        "decoder": (
            "decoder" in given and not viterbi,
            "it needs do_optimum_delays = 1 and do_acoustic_modelling = 1",
        ),
        **{
            name: (silent and getattr(options, name), "it needs do_write_sph_files = 1")
            for name in ("output_second_wav", "do_indiv_channels", "do_signal_quality")
        },
    }
    for name, (refused, reason) in refusals.items():
        if refused:
            raise InputError(f"{where}: {name} = {given[name]} is not supported: {reason}")
    if ".." in Path(options.show_id).parts or options.show_id.split("/")[-1] in ("", "."):
        raise InputError(f"show_id = {options.show_id!r}: must name a file inside result_dir")
    return options


def read_channels(options: Options) -> list[Path]:
    """The files on all lines whose id is exactly the one asked for."""
    names = [name for _, fields in _entries(options.channels_file, options) for name in fields]
    if not names:
        raise InputError(f"{options.channels_file}: lists no files for the id {options.show_id!r}")
    return [Path(f"{options.source_dir}/{name}" if options.source_dir else name) for name in names]


def read_span_s(options: Options) -> tuple[float, float] | None:
    """The start and end that the UEM file gives, if one is in use."""
    if not (options.do_use_uem_file and options.uem_file):
        return None
    found = set()
    for where, fields in _entries(options.uem_file, options):
        try:
            start, end = map(float, fields[1:])
        except ValueError:
            raise InputError(f"{where}: needs the form: id channel start_s end_s") from None
        if not 0 <= start < end < math.inf:
            raise InputError(f"{where}: {start:g} to {end:g} s: needs 0 <= start < end")
        found.add((start, end))
    if len(found) != 1:
        raise InputError(
            f"{options.uem_file}: has {len(found)} spans for the id {options.show_id!r}; needs one"
        )
    return found.pop()


def _read_config(path: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for where, line in _lines(path):
        if text := line.partition("#")[0].strip():
            name, *values = re.split(r"[\s=]+", text, maxsplit=1)
            if not values:
                raise InputError(f"{where}: {text!r}: needs the form: name = value")
            name, value = SHORT_NAMES.get(name, name), values[0]
            if table.setdefault(name, value) != value:
                raise InputError(f"{where}: {name} = {value}, but it is {table[name]} above")
    return table


def _entries(path: str, options: Options) -> Iterator[tuple[str, list[str]]]:
    for where, line in _lines(path):
        if (fields := line.split())[:1] == [options.show_id]:
            yield where, fields[1:]


def _lines(path: str) -> list[tuple[str, str]]:
    lines = read_text(Path(path)).splitlines()
    return [(f"{path}, line {number}", line) for number, line in enumerate(lines, 1)]
