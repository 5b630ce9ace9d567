"""Which files of a shared result folder are one id's."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import FileSignal
from dalas_dsp.errors import InputError
from dalas_dsp.outputs import Kind, in_form

_DELAYS = rb"\d+ ->( -?\d+ \S+ )+\r?\n"
_TEXTS = {
    "del": _DELAYS,
    "del2": _DELAYS,
    "weat": rb"\Z|0 0 [\d.]+ ",
    "info": rb"\Z|Quality score per channel:",
}
_COMPARED_S = 16.0
_ROUNDING = 2.0**-14  # Two steps of 16 bits.


def output_kind(name: str, audio: Sequence[Sequence[str]]) -> Kind:
    """`audio` has, per beam, its file's name and then those of its channels."""
    names = [*(f"{name}.{extension}" for extension in _TEXTS), *(n for own in audio for n in own)]
    return Kind("beamformit", tuple(map(glob.escape, names)), partial(_known, name, audio), name)


def _known(name: str, audio: Sequence[Sequence[str]], folder: Path) -> Iterator[str]:
    """The results of a program that kept no record: the original, or release 0.1.0."""
    texts = list(in_form(folder, {glob.escape(f"{name}.{e}"): form for e, form in _TEXTS.items()}))
    if f"{name}.del" not in texts:
        return
    yield from texts
    for beam, *channels in audio:
        if (whole := _start(folder / beam)) is not None:
            yield beam
            parts = [_start(folder / channel) for channel in channels]
            # They have the names of recordings. Only the beam's own channels add up to it.
            if parts and all(part is not None and part.shape == whole.shape for part in parts):
                error = np.abs(np.sum(np.array(parts), 0) - whole).max(initial=0)
                yield from channels if whole.any() and error <= _ROUNDING * len(parts) else ()


def _start(path: Path) -> Floats | None:
    """The first samples of a file of one channel."""
    try:
        signal = FileSignal(path, tell=lambda _: None, head_s=_COMPARED_S)
        samples = signal.read(0, min(round(_COMPARED_S * signal.rate_hz), signal.length))
    except InputError:
        return None
    return samples[0] if signal.channels == 1 else None
