"""Whether two channels are a pair: two microphones, close together, on one clock.

Each test asks for positive evidence, so that noise and reverberation alone condemn nothing.
`powers` are (channel, frame).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dalas_dsp.arrays import Complexes, Floats
from dalas_dsp.fourier import correlation
from dalas_dsp.gcc_phat import unit_phasors
from dalas_dsp.signals import Signal, spans
from dalas_dsp.stft import Stft
from dalas_node.survey import FRAME_S, levels_db
from dalas_protocol.clock import RATE_HZ

_EXCERPT = Stft(8192, 64)
_CLEAR_MATCH = 0.1  # Nine times the spread that chance gives such an excerpt's correlation.

_WINDOW_S = 8.0  # Short enough that drift does not smear a match.
_REACH_S = 60.0
_STEP_DB = 3.0  # Changes of level count up to about this, so that no single bang decides.
_SUSPECT_SCORE, _CLEAR_SCORE = 3.0, 6.0  # In standard deviations of what chance gives.
_LIVELY_DB = 4.0  # The standard deviation of a level that has something to follow.
_UNRELATED = 0.25  # The levels of a pair correlate far better than this.
_UNRELATED_FROM_S = 2.0
_HEARD_DB = 10.0  # Over the floor.
_MISSED_DB, _MISSED_SHARE = 20.0, 0.1  # No casing shades a microphone this much, this often.

_SPECTRA = Stft(256, 256)
_SPECTRA_FRAMES = 128  # On each side of a loud moment.
_BAND_HZ = (1500.0, 6000.0)
_ONE_SOUND_DB = -20.0  # The difference between the channels, against that of a diffuse field.
_ONE_BACKGROUND = 0.5  # Correlation of the quietest frames.

_POLARITY = Stft(1024, 1024)
_POLARITY_BAND_HZ = (80.0, 600.0)


@dataclass(frozen=True)
class Lag:
    """The second channel has the first one's sound of the time `at_s`, but `late_s` later."""

    late_s: float
    at_s: float

    @property
    def text(self) -> str:
        size_s = abs(self.late_s)
        return f"{size_s:.2f} s" if size_s > 0.25 else f"{size_s * 1000:.1f} ms"


def waveforms_out_of_step(signal: Signal, centres: Sequence[int], widest_s: float) -> Lag | None:
    """Every sound, echoes included, reaches two microphones within their spacing's travel time."""
    lags_s = np.fft.fftfreq(_EXCERPT.size, RATE_HZ / _EXCERPT.size)
    possible = np.abs(lags_s) <= 1.2 * widest_s + 2 / RATE_HZ
    for centre in centres:
        matches = _matches(signal, centre, centre)
        if matches.max() > max(_CLEAR_MATCH, 3 * matches[possible].max()):
            return Lag(float(lags_s[matches.argmax()]), centre / RATE_HZ)
    return None


def _matches(signal: Signal, first_centre: int, second_centre: int) -> Floats:
    """GCC-PHAT of an excerpt of the first channel and one of the second."""
    first, second = first_centre // _EXCERPT.hop, second_centre // _EXCERPT.hop
    spectra = {frame: _EXCERPT.frames(signal, frame, frame + 1)[:, 0] for frame in {first, second}}
    one, two = spectra[first][0], spectra[second][1]
    matches: Floats = np.abs(np.fft.irfft(unit_phasors(two) * unit_phasors(one).conj()))
    return matches


def levels_out_of_step(signal: Signal, powers: Floats) -> Lag | None:
    """The levels of a pair rise and fall together."""
    one, two = np.tanh(np.diff(levels_db(powers)) / _STEP_DB)
    reach = min(round(_REACH_S / FRAME_S), len(one))
    two = np.pad(two, reach)
    for start, stop in spans(0, len(one), round(_WINDOW_S / FRAME_S)):
        window, around = one[start:stop], two[start : stop + 2 * reach]
        products = window * around[reach : reach + len(window)]
        # A sum of products, over the spread that it would have if their signs were random.
        in_step = products.sum() / np.sqrt(np.sum(products**2) + 1)
        if in_step > _CLEAR_SCORE:
            continue
        scores = correlation(around, window) / np.sqrt(correlation(around**2, window**2) + 1)
        lag = int(scores.argmax()) - reach
        if abs(lag) < 2 or scores.max() < max(_SUSPECT_SCORE, 2 * in_step):
            continue
        # Levels can match by chance, so the waveforms have the last word.
        shared = window * around[reach + lag : reach + lag + len(window)] * powers[0, start:stop]
        here, there = (round((start + shared.argmax() + n) * FRAME_S * RATE_HZ) for n in (0, lag))
        if _matches(signal, here, there).max() > max(
            _CLEAR_MATCH, 2 * _matches(signal, here, here).max()
        ):
            return Lag(lag * FRAME_S, here / RATE_HZ)
    return None


def unrelated(powers: Floats) -> bool:
    """Do both channels hear much, but not at the same times?"""
    levels = levels_db(powers)
    lively = levels.shape[1] * FRAME_S > _UNRELATED_FROM_S and levels.std(axis=1).min() > _LIVELY_DB
    return bool(lively and np.corrcoef(levels).min() < _UNRELATED)


def deaf(powers: Floats) -> bool:
    """Does the second channel miss sounds that the first hears? It fits only close neighbours."""
    one, two = levels_db(powers)
    loudest = two >= np.quantile(two, 0.95)
    missed = two - one < np.median((two - one)[loudest]) - _MISSED_DB
    heard = one > _HEARD_DB
    return bool(np.count_nonzero(missed & heard) > _MISSED_SHARE * np.count_nonzero(heard))


def one_microphone(signal: Signal, centres: Sequence[int], widest_s: float, top_hz: float) -> bool:
    """Two microphones differ in the room's echoes, and in their background noise.

    A talker straight ahead in a dry room gives both the same sound, but not the same background.
    """
    hz = _SPECTRA.frequencies_hz(RATE_HZ)
    band = (hz > _BAND_HZ[0]) & (hz < min(_BAND_HZ[1], top_hz))
    diffuse = 1 - np.sinc(2 * hz[band] * widest_s) ** 2
    excerpts = [
        _SPECTRA.frames(signal, frame - _SPECTRA_FRAMES, frame + _SPECTRA_FRAMES)[..., band]
        for frame in (centre // _SPECTRA.hop for centre in centres)
    ]
    spectra = np.concatenate(excerpts, axis=1).astype(complex)
    powers = np.sum(np.abs(spectra) ** 2, axis=2).prod(axis=0)
    order = np.argsort(powers)[np.count_nonzero(powers == 0) :]
    if (tenth := len(order) // 10) < 5:
        return False
    loud, quiet = (_likeness(spectra[:, frames]) for frames in (order[-tenth:], order[:tenth]))
    difference_db = 10 * np.log10(max(np.median((1 - loud**2) / diffuse), 1e-12))
    return bool(difference_db < _ONE_SOUND_DB and np.median(quiet) > _ONE_BACKGROUND)


def _likeness(spectra: Complexes) -> Floats:
    """Each bin's correlation at no delay, whatever the gain and the polarity."""
    scale = np.linalg.norm(spectra, axis=1).prod(axis=0)
    cross = np.sum(spectra[0] * spectra[1].conj(), axis=0)
    likeness: Floats = np.abs(cross.real) / np.maximum(scale, np.finfo(float).tiny)
    return likeness


def low_coherence(signal: Signal, centre: int, widest_s: float) -> float:
    """Real coherence where a fifth of a wavelength spans the pair: positive in any sound field."""
    first = max(centre // _POLARITY.hop - 64, 0)
    stop = min(first + 128, _POLARITY.frame_count(signal.length))
    hz, (low_hz, high_hz) = _POLARITY.frequencies_hz(RATE_HZ), _POLARITY_BAND_HZ
    band = (hz > low_hz) & (hz < min(high_hz, 1 / (5 * widest_s)))
    one, two = _POLARITY.frames(signal, first, stop)[..., band].astype(complex)
    scale = np.linalg.norm(one) * np.linalg.norm(two)
    return float(np.vdot(one, two).real / scale) if scale else 1.0
