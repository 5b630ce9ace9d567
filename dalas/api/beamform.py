"""`dalas.beamform`: one enhanced channel from any multichannel recording."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from dalas_dsp.arrays import Bools, Floats
from dalas_dsp.audio_files import open_audio
from dalas_dsp.beam.output import write_within_full_scale
from dalas_dsp.beam.settings import MAX_CHANNELS, BeamSettings
from dalas_dsp.beam.steering import Steering, steer
from dalas_dsp.beam.summing import Summer
from dalas_dsp.errors import InputError
from dalas_dsp.folders import StrPath, new_folder
from dalas_dsp.outputs import beam_kind
from dalas_dsp.signals import ArraySignal, Signal, Stack
from dalas_protocol.validation import checked

_STEMS = (("beam", "delays"), ("beam2", "delays2"))


@dataclass(frozen=True)
class Beam:
    """A beam and its steering. Arrays of two axes are (channel, frame)."""

    audio: Floats | None  # None if it was written to a folder instead.
    rate_hz: int
    reference: int  # Counted from 1. The beam keeps this channel's clock.
    times_s: Floats  # The centre of each frame.
    delays_s: Floats  # How much later than the reference a channel has the sound, skew included.
    correlations: Floats
    weights: Floats  # 0 where a channel was silent or rejected.
    skews_s: Floats
    reversed: Bools  # Channels whose polarity was the reference's opposite, and was put right.
    unrelated: Bools  # Channels with no sound in common with the rest, at any offset.
    settings: BeamSettings
    gain: float = 1.0  # Below 1 if the file would have exceeded full scale.
    second: Beam | None = None

    def summary(self) -> dict[str, Any]:
        """What `beam.json` holds."""
        channels = zip(self.skews_s, self.correlations, self.weights, strict=True)
        return {
            "format": 1,
            "rate_hz": self.rate_hz,
            "reference": self.reference,
            "gain": self.gain,
            "channels": [
                {
                    "channel": number,
                    "skew_s": float(skew),
                    "reversed": bool(self.reversed[number - 1]),
                    "unrelated": bool(self.unrelated[number - 1]),
                    "correlation": round(float(values.mean()), 4),
                    "weight": round(float(weights.mean()), 4),
                    "unused": round(float(np.mean(weights == 0)), 4),
                }
                for number, (skew, values, weights) in enumerate(channels, 1)
            ],
            "settings": msgspec.to_builtins(self.settings),
        }


def beamform(
    audio: StrPath | Sequence[StrPath] | ArrayLike,
    rate_hz: int | None = None,
    *,
    out: StrPath | None = None,
    force: bool = False,
    second_beam: bool = False,
    **settings: Any,
) -> Beam:
    """Steer at whoever speaks, and combine the channels. No layout is needed.

    `audio` is a file, several files, or an array (channel, sample) with its `rate_hz`. With
    `out`, the results go to that folder as they are made, so memory does not grow with duration.
    `settings` are the fields of `BeamSettings`.
    """
    chosen = checked(settings, BeamSettings, "beamform")
    paths = _paths(audio)
    signal = _open(audio, paths, rate_hz)
    stems = _STEMS[: 1 + second_beam]
    if signal.channels == 1:
        raise InputError(f"a beam needs 2 to {MAX_CHANNELS} channels, not 1")
    kind = beam_kind(second_beam)
    with (
        nullcontext() if out is None else new_folder(out, kind, force=force, inputs=paths) as folder
    ):
        steering = steer(signal, chosen)
        beams = [_form(signal, steering, chosen, index, folder) for index in range(len(stems))]
        beam = replace(beams[0], second=beams[1] if second_beam else None)
        if folder:
            (folder / "beam.json").write_text(json.dumps(beam.summary(), indent=2) + "\n")
    return beam


def _paths(audio: Any) -> list[Path]:
    items = audio if isinstance(audio, list | tuple) else [audio]
    named = all(isinstance(item, str | os.PathLike) for item in items)
    return [Path(item) for item in items] if named else []


def _open(audio: Any, paths: list[Path], rate_hz: int | None) -> Signal:
    if paths and rate_hz is None:
        return open_audio(paths)
    if paths or rate_hz is None:
        raise InputError("beamform: give files without rate_hz, or an array with it")
    if isinstance(audio, list | tuple) and audio and all(map(np.ndim, audio)):
        return Stack([ArraySignal(part, rate_hz) for part in audio])  # Lengths may differ.
    return ArraySignal(audio, rate_hz)


def _form(
    signal: Signal, steering: Steering, settings: BeamSettings, index: int, folder: Path | None
) -> Beam:
    weights = []

    def blocks() -> Iterator[Floats]:
        for section in Summer(signal, steering, settings, index).sections():
            weights.append(section.weights.astype(np.float32))
            yield section.samples

    audio, gain, (audio_stem, table_stem) = None, 1.0, _STEMS[index]
    if folder:
        path = folder / f"{audio_stem}.wav"
        gain = write_within_full_scale(blocks(), [path], signal.rate_hz, ("WAV", "PCM_24"))
    else:
        audio = np.concatenate(list(blocks()), 1)[0]
    framing = steering.framing
    centres = np.array([framing.centre(frame) for frame in range(framing.count)])
    beam = Beam(
        audio=audio,
        rate_hz=signal.rate_hz,
        reference=steering.reference + 1,
        times_s=np.minimum(centres, signal.length) / signal.rate_hz,
        delays_s=(steering.delays[index] + steering.skews[:, None]) / signal.rate_hz,
        correlations=steering.values[index],
        weights=np.concatenate(weights).T,
        skews_s=steering.skews / signal.rate_hz,
        reversed=steering.reversed,
        unrelated=steering.unrelated,
        settings=settings,
        gain=gain,
    )
    if folder:
        _write_delays(beam, folder / f"{table_stem}.csv")
    return beam


def _write_delays(beam: Beam, path: Path) -> None:
    numbers = range(1, len(beam.delays_s) + 1)
    names = [f"ch{n}_{column}" for column in ("delay_ms", "correlation", "weight") for n in numbers]
    table = np.vstack([beam.times_s, 1000 * beam.delays_s, beam.correlations, beam.weights])
    np.savetxt(path, table.T, "%.4f", ",", header=",".join(["time_s", *names]), comments="")
