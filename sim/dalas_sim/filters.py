"""Short filters that shape a signal's spectrum and do not delay it."""

from __future__ import annotations

import numpy as np
from scipy import fft

from dalas_dsp.arrays import Floats, Numbers
from dalas_dsp.signals import Signal
from dalas_protocol.clock import RATE_HZ

_TAPS = 512
FREQUENCIES_HZ = fft.rfftfreq(_TAPS, 1 / RATE_HZ)


class Filtered(Signal):
    """A channel for each of the `responses`, which are (channel, FREQUENCIES_HZ).

    The source has as many channels, or one that feeds them all.
    """

    def __init__(self, source: Signal, responses: Numbers) -> None:
        self._source = source
        self.rate_hz, self.channels, self.length = RATE_HZ, len(responses), source.length
        taps = fft.fftshift(fft.irfft(responses), axes=1) * np.hanning(_TAPS + 1)[:-1]
        self._taps = taps.astype(np.float32)

    def stored(self, start: int, stop: int) -> Floats:
        samples = self._source.read(start - _TAPS // 2, stop + _TAPS // 2)
        return convolved(samples, self._taps)[:, _TAPS : samples.shape[1]]


def convolved(samples: Floats, responses: Floats) -> Floats:
    """Circular convolution, at least as long as `samples`."""
    size = fft.next_fast_len(samples.shape[-1], real=True)
    return np.asarray(fft.irfft(fft.rfft(samples, size) * fft.rfft(responses, size), size))
