"""Cross-correlation with the phase transform (GCC-PHAT), and its N best peaks.

A positive delay means that the sound reaches a channel later than the reference.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Complexes, Floats, Ints
from dalas_dsp.fourier import fast_size, rfft

_PEAK_GAP_STEPS = 4  # A peak's first side lobes lie within this many lags of it.


@dataclass(frozen=True)
class Peaks:
    """Candidate delays and their correlation values, both (..., frame, candidate)."""

    delays: Floats
    values: Floats

    def __getitem__(self, index: int | slice | Ints) -> Peaks:
        return Peaks(self.delays[index], self.values[index])

    def picked(self, choices: Ints) -> Peaks:
        """The candidates that `choices`, (..., frame, choice), name."""
        return Peaks(*(np.take_along_axis(x, choices, -1) for x in (self.delays, self.values)))

    @staticmethod
    def joined(parts: Sequence[Peaks], axis: int = -2) -> Peaks:
        """The parts end to end, by default in time."""
        return Peaks(
            np.concatenate([part.delays for part in parts], axis),
            np.concatenate([part.values for part in parts], axis),
        )


@dataclass(frozen=True)
class Correlations:
    """`values` (..., lag) at the delays -reach * step to +reach * step."""

    values: Floats
    step: float = 1.0

    @property
    def reach(self) -> int:
        return int(self.values.shape[-1] // 2)

    @classmethod
    def of(cls, cross: Complexes, size: int, margin: float, step: float = 1.0) -> Correlations:
        """Invert cross-spectra (..., bin) to `size` lags, and keep those that span ±margin."""
        reach = min(int(np.ceil(margin / step)) + 1, size // 2 - 1)  # A peak needs neighbours.
        circular = np.fft.irfft(cross, size)
        kept = circular[..., size - reach :], circular[..., : reach + 1]
        return cls(np.concatenate(kept, -1), step)

    def lag_index(self, delays: Floats) -> Ints:
        return np.asarray(np.rint(delays / self.step) + self.reach, np.intp)

    def peaks(self, count: int) -> Peaks:
        """The highest positive maxima, in descending order, placed between lags by a parabola.

        Missing ones have the value 0 and the first one's delay, which is 0 if there is none.
        """
        rows = self.values.reshape(-1, self.values.shape[-1])
        inner, row = rows[:, 1:-1], np.arange(len(rows))[:, None]
        maxima = inner * ((inner > rows[:, :-2]) & (inner >= rows[:, 2:]))
        near = np.arange(-_PEAK_GAP_STEPS, _PEAK_GAP_STEPS + 1)
        index = np.empty((len(rows), count), np.intp)
        found = np.empty(index.shape, bool)
        for rank in range(count):
            index[:, rank] = best = maxima.argmax(-1)
            found[:, rank] = maxima[row[:, 0], best] > 0
            maxima[row, np.clip(best[:, None] + near, 0, inner.shape[1] - 1)] = 0

        before, top, after = (rows[row, index + shift] for shift in range(3))
        offset = parabolic_offset(before, top, after)
        delays = (index + 1 - self.reach + offset) * self.step * found
        delays = np.where(found, delays, delays[:, :1]).astype(np.float32)
        values = (top + (after - before) * offset / 4) * found
        shape = (*self.values.shape[:-1], count)
        return Peaks(delays.reshape(shape), values.reshape(shape))


def parabolic_offset(before: Floats, middle: Floats, after: Floats) -> Floats:
    """Where the parabola through three even steps is highest, from -1 to 1."""
    curvature = (middle - before) + (middle - after)
    rise = (after - before) / 2
    return np.asarray(rise / np.maximum(np.maximum(curvature, np.abs(rise)), 1e-30))


def unit_phasors(spectra: Complexes) -> Complexes:
    """The phase transform: every bin at magnitude 1, except that silence stays 0."""
    return spectra * (1 / np.maximum(np.abs(spectra), 1e-30))


def whitened(windows: Floats, margin: float) -> tuple[Complexes, int]:
    """Phase spectra of Hamming windows (..., sample), and their size: ±margin cannot wrap."""
    length = windows.shape[-1]
    size = fast_size(length + int(margin) + 4)
    return unit_phasors(rfft(windows * np.hamming(length).astype(np.float32), size)), size


def gcc_phat(windows: Floats, reference: int, margin: float, band: float = 1.0) -> Correlations:
    """Windows (channel, ..., sample) against the reference's. Identical ones peak at 1.

    Only the lowest `band` of the spectrum counts: empty bins would otherwise weigh as much.
    """
    spectra, size = whitened(windows, margin)
    spectra = spectra[..., : int(band * size / 2) + 1]
    return Correlations.of(spectra * (spectra[reference].conj() / band), size, margin)
