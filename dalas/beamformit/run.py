"""One recording in, BeamformIt's files out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dalas.beamformit.files import output_kind
from dalas.beamformit.options import Options, read_channels, read_span_s
from dalas_dsp.arrays import Floats
from dalas_dsp.audio_files import FileSignal
from dalas_dsp.beam.output import write_within_full_scale
from dalas_dsp.beam.recorders import likeness, typical_peak, unskewed, upright
from dalas_dsp.beam.settings import BeamSettings
from dalas_dsp.beam.steering import Steering, steer
from dalas_dsp.beam.summing import Summer
from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.signals import Signal, Stack
from dalas_protocol.validation import checked

_TYPICAL_PEAK = 0.3  # BeamformIt's output level, which recognisers were trained on.
_FORMATS = {
    1: (".sph", "NIST", "PCM_16"),
    2: (".wav", "WAV", "PCM_16"),
    3: (".wav", "WAV", "FLOAT"),
}


class Job:
    """Building one checks the inputs; `run` does the work."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._settings = checked(options.beam_settings(), BeamSettings, "window_size, scroll_size")
        files = [FileSignal(path) for path in read_channels(options)]
        self._signal, self._start_s = _cropped(Stack(files), options)
        if not options.do_compute_reference and options.reference_channel >= self._signal.channels:
            raise InputError(
                f"reference_channel = {options.reference_channel}: "
                f"the channels are 0 to {self._signal.channels - 1}"
            )

        self.stem = Path(f"{options.result_dir}/{options.show_id}")
        last = files[-1]
        like_input = last.suffix, last.format, last.subtype
        suffix, *encoding = _FORMATS.get(options.output_format, like_input)
        self._encoding = encoding[0], encoding[1]
        self._audio: list[list[str]] = []  # Per beam: its file's name, then its channels'.
        if options.do_write_sph_files:
            parts = _channel_names(files, self.stem.name) if options.do_indiv_channels else []
            self._audio.append([name + suffix for name in (self.stem.name, *parts)])
        if options.output_second_wav:
            self._audio.append([f"{self.stem.name}_2{suffix}"])
        names = [name for beam in self._audio for name in beam]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"do_indiv_channels = 1: two results would be named {repeated[0]}")
        self._inputs = [file.path for file in files]
        self._kind = output_kind(self.stem.name, self._audio)

    def run(self) -> Steering:
        try:
            self.stem.parent.mkdir(parents=True, exist_ok=True)  # Parallel jobs share it.
        except OSError as error:
            raise InputError(f"{self.stem.parent}: cannot write there: {error.strerror}") from None
        with new_folder(self.stem.parent, self._kind, force=True, inputs=self._inputs) as folder:
            steering = steer(self._signal, self._settings)
            shares = [
                self._write_audio(steering, beam, [folder / name for name in names])
                for beam, names in enumerate(self._audio)
            ]
            texts = {
                "del": self._delay_rows(steering, 0),
                "del2": self._delay_rows(steering, 1),
                "weat": self._share_rows(shares),
                "info": self._quality_rows(steering, folder),
            }
            for extension, rows in texts.items():
                with (folder / f"{self.stem.name}.{extension}").open("w", newline="\n") as file:
                    file.writelines(f"{row}\n" for row in rows)
        return steering

    def _write_audio(self, steering: Steering, beam: int, paths: list[Path]) -> Floats:
        """Returns the shares, (frame, channel)."""
        signal, by_channel, shares = self._signal, len(paths) > 1, []

        def blocks() -> Iterator[Floats]:
            summer = Summer(signal, steering, self._settings, beam)
            for section in summer.sections(by_channel=by_channel):
                shares.append(section.shares.astype(np.float32))
                rows = section.samples
                yield np.vstack([rows.sum(0), rows]) if by_channel else rows

        gain = _TYPICAL_PEAK / (typical_peak(signal) or _TYPICAL_PEAK)
        write_within_full_scale(blocks(), paths, signal.rate_hz, self._encoding, gain)
        return np.concatenate(shares)

    def _whole_hops(self, less_ms: float = 0) -> int:
        """BeamformIt's way of counting rows, which tools that read its files rely on."""
        length_ms = self._signal.length * 1000 / self._signal.rate_hz
        return max(int((length_ms - less_ms) // self._options.scroll_size), 1)

    def _delay_rows(self, steering: Steering, beam: int) -> Iterator[str]:
        options = self._options
        rows = self._whole_hops(options.window_size)
        if options.do_delays_padding:
            rows = self._whole_hops() + options.extra_delays_padding
        delays, values = np.rint(steering.delays[beam].T).astype(int), steering.values[beam].T
        if not options.do_compute_skew:  # Whoever reads the file then expects the whole delay.
            delays += steering.skews
        for row in range(rows):
            frame = min(row, len(delays) - 1)
            pairs = zip(delays[frame].tolist(), values[frame].tolist(), strict=True)
            start_ms = round(1000 * self._start_s + row * options.scroll_size)
            yield f"{start_ms} ->" + "".join(
                f" {delay} {abs(value):.6f} " for delay, value in pairs
            )

    def _share_rows(self, beams: list[Floats]) -> Iterator[str]:
        for shares in beams:
            for frame, row in enumerate(shares[: self._whole_hops(self._options.window_size)]):
                yield f"0 {frame} " + "".join(f"{share:.4f} " for share in row.tolist())

    def _quality_rows(self, steering: Steering, folder: Path) -> Iterator[str]:
        if self._options.do_signal_quality:
            beam = FileSignal(folder / self._audio[0][0])
            both = Stack([beam, unskewed(upright(self._signal, steering.reversed), steering.skews)])
            scores = likeness(both, 0, steering.framing.margin)[1:]
            yield "Quality score per channel: " + " ".join(f"{score:.6f}" for score in scores)
            yield f"Overall quality score: {scores.mean():.6f}"


def _cropped(signal: Signal, options: Options) -> tuple[Signal, float]:
    """The part to process, and when it starts."""
    start_s, end_s = read_span_s(options) or (0, signal.duration_s)
    start, stop = (round(min(s, signal.duration_s) * signal.rate_hz) for s in (start_s, end_s))
    if start >= stop:
        raise InputError(
            f"{options.uem_file}: {start_s:g} to {end_s:g} s holds none of "
            f"the recording, which lasts {signal.duration_s:g} s"
        )
    return (signal if stop - start == signal.length else signal.cut(start, stop)), start_s


def _channel_names(files: Sequence[FileSignal], name: str) -> list[str]:
    return [
        file.path.stem if file.channels == 1 else f"{name}_f{index}_ch{channel}"
        for index, file in enumerate(files)
        for channel in range(file.channels)
    ]
