"""The default estimator's EM, one onset at a time: the oracle for `SourceMixture` and the ring.

It shares only its tuning constants and the table of likelihood ratios with the product.
"""

import math

import numpy as np

from dalas_dsp import source_mixture as tuned
from dalas_dsp.baseline import phase_codes


class LiteralMixture:
    """`phasors` and `weights` are (frame, bin); `tdoas_m` and `nearness` are (source, frame)."""

    def __init__(self, baseline, phasors, weights, tdoas_m, nearness):
        self.nearness, self.gains = nearness, np.ones(len(nearness))
        self.onsets = []  # The frame, the count and each source's likelihood ratio.
        for frame, index in np.argwhere(weights > tuned._FAINT):
            phasor = phasors[frame, [index]]
            ratios = baseline.likelihood_ratios(
                tdoas_m[:, [frame]], np.array([index]), phase_codes(phasor)
            )
            self.onsets.append((frame, tuned._INDEPENDENT * abs(phasor[0]), ratios[:, 0]))

    def e_step(self, psi):
        """By how much to raise ψ. The last component of each mixture is the background."""
        heard = np.maximum(psi, tuned._LEAST_WEIGHT) * self.nearness * self.gains[:, None]
        self.priors = np.vstack([heard, np.maximum(1 - psi.sum(0), tuned._LEAST_BACKGROUND)])
        self.priors /= self.priors.sum(0)
        before, after = np.zeros((2, *psi.shape))
        totals, self.hidden, self.log_likelihood = np.zeros(psi.shape[1]), [], 0
        for frame, count, ratios in self.onsets:
            joint = self.priors[:, frame] * np.append(ratios, 1)
            self.hidden.append(joint[:-1] / joint.sum())
            self.log_likelihood += count * math.log(joint.sum())
            before[:, frame] += count * self.priors[:-1, frame]
            after[:, frame] += count * self.hidden[-1]
            totals[frame] += count
        exposure = before.sum(1) / self.gains
        self.gains = (after.sum(1) + tuned._GAIN_PRIOR) / (exposure + tuned._GAIN_PRIOR)
        return (after - before) / (totals + tuned._FEW)

    def evidence(self):
        """Each source in turn is taken out of the mixture, and the likelihood computed again."""
        lost = np.zeros(self.nearness.shape)
        for frame, count, ratios in self.onsets:
            priors, ratios = self.priors[:, frame], np.append(ratios, 1)
            for source in range(len(lost)):
                without = np.average(np.delete(ratios, source), weights=np.delete(priors, source))
                lost[source, frame] += count * math.log(priors @ ratios / without)
        return np.sign(lost) * np.sqrt(2 * np.abs(lost))


def incremental_em(mixtures, psi, laps, relaxation):
    """ψ is the mean of the nodes' latest terms. Returns it, and each hop's log-likelihood."""
    terms, trace = [psi] * len(mixtures), []
    for _ in range(laps + 1):
        for node, mixture in enumerate(mixtures):
            term = psi + relaxation * mixture.e_step(psi)
            unbounded = psi + (term - terms[node]) / len(mixtures)
            psi = np.clip(unbounded, 0, 1)
            terms[node] = term + (psi - unbounded) * len(mixtures)  # What it really added.
            trace.append(mixture.log_likelihood)
    return psi, np.array(trace)
