"""Multichannel signals whose delays are known exactly."""

import numpy as np
from scipy import fft

RATE = 16_000


def babble(seconds, seed=0, rate=RATE):
    """Noise below 6 kHz that comes in syllables."""
    rng = np.random.default_rng(seed)
    length = round(seconds * rate)
    spectrum = fft.rfft(rng.standard_normal(length)) * (fft.rfftfreq(length, 1 / rate) < 6000)
    syllables = np.sin(np.arange(length) * np.pi * 4.3 / rate + rng.uniform(0, 3)) ** 4
    return 0.1 * fft.irfft(spectrum, length) * (0.05 + syllables)


def speechlike(seconds, seed=0):
    """Babble with pauses, so that its envelope does not repeat."""
    source = babble(seconds, seed)
    loud = np.random.default_rng(seed).random(round(10 * seconds)) < 0.6
    return source * np.repeat(loud, RATE // 10)[: len(source)]


def delayed(source, delays, noise=0.0, seed=1):
    """(channel, sample): copies that are late by any number of samples, each with its own noise."""
    size = fft.next_fast_len(len(source) + 2 * int(np.abs(delays).max()) + 256)
    turns = np.exp(-2j * np.pi * np.outer(delays, fft.rfftfreq(size)))
    copies = fft.irfft(fft.rfft(source, size) * turns, size)[:, : len(source)]
    return copies + noise * np.random.default_rng(seed).standard_normal(copies.shape)


def snr_db(clean, estimate):
    """At the best scale."""
    target = clean * (clean @ estimate) / (clean @ clean)
    return 10 * np.log10(target @ target / np.sum((estimate - target) ** 2))
