"""The mixture of a few sources and a diffuse background, as one baseline hears it.

Each onset is from one of them. Source s has the weight ψ(s, t) in frame t, which the whole network
shares, times a gain that is this baseline's own. (E4) to (E8) are in docs/estimator.md.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dalas_dsp.arrays import Bools, Complexes, Floats, Ints, Numbers
from dalas_dsp.baseline import Baseline, phase_codes
from dalas_dsp.phases import Phases
from dalas_dsp.spectral import phasors as unit_phasors

_FAINT = 0.15  # A bin with less onset weight than this, of 4 at most, adds only work.
_INDEPENDENT = 0.5  # A frame's four spectra overlap, and are worth two observations.
_GAIN_PRIOR = 3.0  # The geometry's guess of a gain counts for this many onsets.
_FEW = 3.0  # Added to a frame's count of onsets, so that a handful cannot swing ψ.
_LEAST_WEIGHT = 0.03  # The E-step assumes this much, since a weight of 0 could never grow.
_LEAST_BACKGROUND = 0.05  # Even a close, dry voice leaves some onsets that fit no TDOA.
_SHUT = 0.02  # A frame that weighs less than this is skipped.
_LEAST_RATIO = 1e-3  # Guards a logarithm against rounding.


class SourceMixture:
    """`phasors` and `weights` (frame, bin) are the sums of a baseline's onsets in each frame.

    `suppose` names the sources, and each `e_step` then sets the hidden variables.
    `model` gives the likelihood ratios.
    """

    def __init__(
        self,
        baseline: Baseline,
        phasors: Complexes,
        weights: Floats,
        model: Callable[[Phases], Floats] = Phases.coherence_ratios,
    ) -> None:
        self._model = model
        self._baseline, (self._frame_count, self._bin_count) = baseline, weights.shape
        chosen = weights > _FAINT
        chosen[:, 0] = True  # `by_frame` needs an onset in every frame. A faint one weighs nothing.
        places = np.flatnonzero(chosen)
        self.frames, self.bins = np.divmod(places, self._bin_count)
        heard = weights.take(places) > _FAINT
        phasors, self._weights = phasors.take(places) * heard, weights.take(places) * heard
        self._excess = phasors - self._weights * baseline.diffuse_prps.take(self.bins)
        self._phases, self.counts = phase_codes(phasors), observations(phasors)
        self._sizes = np.bincount(self.frames)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._totals = self.by_frame(self.counts)
        nobody = np.zeros((0, self._frame_count), np.float32)
        self.suppose(nobody, nobody, np.zeros(0))

    def suppose(
        self, tdoas_m: Floats, nearness: Floats, gains: Floats, moving: Bools | bool = False
    ) -> None:
        """Set the sources: `tdoas_m` and `nearness` are (source, frame), and the rest (source,).

        A source is absent where its nearness is 0.
        """
        self._tdoas_m, self._nearness = tdoas_m, nearness
        self.gains = gains.astype(np.float32)
        ratios = self._model(
            Phases(self._baseline, self.bins, self._phases, self._sizes, tdoas_m, moving)
        )
        self._lifts = ratios - 1
        self._shares = np.zeros_like(ratios)
        self._likelihoods = np.ones_like(self.counts)

    def e_step(self, psi: Floats) -> Floats:
        """The partial E-step. Returns by how much this baseline would raise ψ (source, frame).

        That is (E6): a source's expected count of onsets after hearing their phases, less that
        before, as a share of the frame's onsets. The gains get their M-step (E7) on the way.
        """
        shares = local_weights(psi, self._nearness * self.gains[:, None])
        self._shares = self._by_onset(shares)
        self._likelihoods = 1 + np.einsum("so,so->o", self._shares, self._lifts)  # (E5)
        scaled = self.counts / self._likelihoods
        after = shares * (self.by_frame(self._lifts * scaled) + self.by_frame(scaled))
        before = shares * self._totals
        self.gains *= (after.sum(1) + _GAIN_PRIOR) / (before.sum(1) + _GAIN_PRIOR * self.gains)
        return np.asarray((after - before) / (self._totals + _FEW))

    @property
    def log_likelihood(self) -> float:
        """Of all onsets, over that of the diffuse field alone."""
        return float(self.counts @ np.log(self._likelihoods))

    def hidden(self) -> Floats:
        """The hidden variables (source, onset): the chance that each onset is each source's."""
        hidden: Floats = self._lifts + 1
        hidden *= self._shares
        hidden /= self._likelihoods
        return hidden

    def owned(self) -> Floats:
        """(source, onset): how many observations of each onset are each source's."""
        return np.asarray(self.hidden() * self.counts)

    def evidence(self) -> Floats:
        """(E8): the signed root of twice the log-likelihood that would be lost without a source.

        It is (source, frame), and about a count of standard errors.
        """
        rest = self.hidden()
        np.subtract(1, rest, out=rest)
        rest /= 1 - self._shares
        np.log(rest.clip(_LEAST_RATIO, np.inf, out=rest), out=rest)
        rest *= self.counts
        lost = -self.by_frame(rest)
        return np.asarray(np.sign(lost) * np.sqrt(2 * np.abs(lost)))

    def residual_gcc_phat(self, block_frames: int) -> Floats:
        """(block, coarse lag): the correlation of what the sources leave unexplained.

        With onsets weighted so, it is the slope of the likelihood towards a new source.
        """
        blocks, scale = -(-self._frame_count // block_frames), 1 / self._likelihoods
        places = self.frames // block_frames * self._bin_count + self.bins
        excess = self._pooled(places, self._excess * scale, blocks)
        squares = self._pooled(places, (self._weights * scale) ** 2, blocks)
        return self._baseline.block_gcc_phat(excess, squares)

    def own_gcc_phat(self, gates: Floats, pieces: Ints, tdoas_m: Floats) -> Floats:
        """(piece, coarse lag): the correlation of what the other sources leave to each.

        `gates` (source, frame) weigh the frames, and `pieces` says which piece each belongs to.
        Motion within a piece is taken out, so that the peak comes near its entry in `tdoas_m`,
        or on a long baseline, near lag 0.
        """
        chosen = np.flatnonzero(self._by_onset(gates > _SHUT))  # Into (source, onset).
        sources = chosen // len(self.bins)
        onsets = chosen - sources * len(self.bins)
        frames, bins = sources * self._frame_count + self.frames[onsets], self.bins[onsets]
        own = self._shares.take(chosen) * self._lifts.take(chosen)
        scale = gates.take(frames) / np.maximum(self._likelihoods[onsets] - own, _LEAST_RATIO)
        excess, weights = self._excess[onsets] * scale, self._weights[onsets] * scale
        peaks_m = 0 if self._baseline.windowed else tdoas_m[pieces]
        if (motion_m := (self._tdoas_m - peaks_m) * (gates > _SHUT)).any():
            excess *= unit_phasors(motion_m.take(frames) * self._baseline.wavenumbers[bins])
        places = pieces.take(frames) * self._bin_count + bins
        sums = (self._pooled(places, x, len(tdoas_m)) for x in (excess, weights, weights**2))
        return self._baseline.pooled_gcc_phat(*sums)

    def _pooled(self, places: Ints, values: Numbers, rows: int) -> Numbers:
        sums = np.zeros(rows * self._bin_count, values.dtype)
        np.add.at(sums, places, values)
        return sums.reshape(rows, -1)

    def _by_onset(self, values: Numbers) -> Numbers:
        return values.repeat(self._sizes, axis=-1)

    def by_frame(self, values: Floats) -> Floats:
        """Sums (..., frame) of values (..., onset)."""
        return np.asarray(np.add.reduceat(values, self._starts, axis=-1))


def observations(phasors: Complexes) -> Floats:
    """How many independent observations each sum of a frame's onsets is worth."""
    return np.asarray(np.abs(phasors) * _INDEPENDENT)


def local_weights(psi: Floats, gains: Floats) -> Floats:
    """(E4): the mixture weights (source, frame) at a baseline that hears sources with `gains`."""
    heard = np.maximum(psi, _LEAST_WEIGHT) * gains
    background = np.maximum(1 - psi.sum(axis=0), _LEAST_BACKGROUND)
    return np.asarray(heard / (heard.sum(axis=0) + background))
