"""Follows one source's signature from beat to beat, by an interacting multiple model (IMM) filter.

Two extended Kalman filters run side by side: one for someone who sits and sways, and one for
someone who walks. The state is the point, its velocity, and what each baseline's TDOA differs from
the layout's by. So a tape measure's errors are learnt, and do not blur the source.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from dalas_coordinator.scene.layouts.fitting import USUAL_LAXITY
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_dsp.arrays import Floats

_BORN_M = 0.12  # How well a newborn's place is known,
_BORN_WALKING = 0.4  # and the chance that it walks.
_SWAY_M2_PER_S = 0.04**2
_NOD = 0.1  # The share of that by which a mouth goes up and down.
_SETTLED_S = 6.0  # A sitter who is silent for longer strays no further.
_UNHEARD_S = 1.0  # Nobody is followed further in silence. They are born again elsewhere.
_SPEED_M_PER_S = 0.7  # A walker's, along each axis,
_STEADY_S = 3.0  # which is kept for about this long.
_RISES_PER_S, _STOPS_PER_S = 0.01, 0.1  # How often a sitter gets up, and a walker stops.
_ERRORS_S = np.array([300.0, 3.0])  # The errors last so long. A walker soon meets other ones.
_ECHO_M = 0.002  # By which echoes move the peaks of one beat.
_OUTLIER_SIGMAS = 2.5
_GUESSES = 128  # For each model.


@functools.cache
def _draws(coordinates: int) -> Floats:
    """Always the same standard normal points (guess, coordinate), half of them spread wider."""
    draws = np.random.default_rng(0).standard_normal((_GUESSES, coordinates))
    return np.asarray(draws * np.linspace(0, 2, _GUESSES)[:, None] ** 0.5)


class Motion:
    """Arrays run (model, ...), with the sitter first."""

    def __init__(self, layout: Layout, point_m: Floats, time_s: float) -> None:
        self._layout, self._time_s, count = layout, time_s, layout.coordinates
        self._point, self._velocity = slice(count), slice(count, 2 * count)
        self._errors = slice(2 * count, None)
        self._plan = np.append(np.ones(count - 1), 0)
        self._tape_m2 = USUAL_LAXITY * layout.tape_variances_m2(layout.jacobians(point_m))
        means = np.concatenate([point_m, np.zeros(count + len(layout))])
        variances = [[_BORN_M**2] * count, _SPEED_M_PER_S**2 * self._plan, self._tape_m2]
        self._means = np.array([means] * 2)
        self._covariances = np.array([np.diag(np.concatenate(variances))] * 2)
        self._chances = np.array([1 - _BORN_WALKING, _BORN_WALKING])
        self.point_m, self.tdoas_m = point_m, layout.tdoas_m(point_m)

    @property
    def walking(self) -> float:
        """The chance of it."""
        return float(self._chances[1])

    def aim(self, time_s: float) -> None:
        """Set `point_m` and `tdoas_m` to what is expected at a time. The filter stays as it is."""
        (self.point_m,), (self.tdoas_m,) = self.expected(np.array([time_s]))

    def expected(self, times_s: Floats) -> tuple[Floats, Floats]:
        """The points (time, coordinate) and their TDOAs (time, baseline)."""
        mean, layout = self._chances @ self._means, self._layout
        lasting_s = _STEADY_S * -np.expm1((self._time_s - times_s[:, None]) / _STEADY_S)
        points_m = mean[self._point] + self.walking * lasting_s * self._means[1, self._velocity]
        points_m = layout.inside(points_m, layout.table_m)
        return points_m, layout.tdoas_m(points_m) + mean[self._errors]

    def guesses(self) -> tuple[Floats, Floats, Floats]:
        """TDOAs (guess, baseline) that span the prediction, and their costs (guess,) in nats.

        The last result (baseline,) is the variance of the errors, which the guesses leave out.
        """
        point, draws = self._point, _draws(self._layout.coordinates)
        roots = np.linalg.cholesky(self._covariances[:, point, point])
        points_m = self._means[:, None, point] + draws @ roots.mT
        # The errors go with the point, so that what the TDOAs have fixed stays fixed.
        shared = np.linalg.solve(roots, self._covariances[:, point, self._errors])
        tdoas_m = self._layout.tdoas_m(points_m) + self._means[:, None, self._errors]
        sizes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1) - np.log(self._chances)
        costs = (draws**2).sum(axis=1) / 2 + (sizes - sizes.min())[:, None]
        errors_m2 = self._covariances.diagonal(axis1=1, axis2=2)[:, self._errors]
        left_m2 = self._chances @ (errors_m2 - (shared**2).sum(axis=1))
        return (tdoas_m + draws @ shared).reshape(costs.size, -1), costs.ravel(), left_m2

    def predict(self, time_s: float) -> None:
        """Move the filter on to a time."""
        step_s, self._time_s = min(time_s - self._time_s, _SETTLED_S), time_s
        self._mix(min(step_s, _UNHEARD_S))
        moves, noises = self._dynamics(step_s)
        self._means = (moves @ self._means[..., None])[..., 0]
        self._covariances = moves @ self._covariances @ moves.mT + noises

    def update(self, tdoas_m: Floats, variances_m2: Floats) -> None:
        """Take the peaks (baseline,) that were heard at the predicted time. Others are infinite."""
        heard, points_m = np.isfinite(variances_m2), self._means[:, self._point]
        expected_m = self._layout.tdoas_m(points_m) + self._means[:, self._errors]
        misses_m, slopes = (tdoas_m - expected_m)[:, heard], self._slopes()[:, heard]
        shared = self._covariances @ slopes.mT
        noises_m2 = np.tile(variances_m2[heard] + _ECHO_M**2, (2, 1))
        left_m = np.zeros_like(misses_m)
        for _ in range(3):  # Cauchy weights, by iteratively reweighted least squares.
            robust_m2 = noises_m2 + (left_m / _OUTLIER_SIGMAS) ** 2
            spreads = slopes @ shared + robust_m2[:, None] * np.eye(heard.sum())
            precisions = np.linalg.inv(spreads)
            scaled = (precisions @ misses_m[..., None])[..., 0]
            left_m = robust_m2 * scaled
        self._means += (shared @ scaled[..., None])[..., 0]
        self._means[:, self._point] = self._layout.inside(points_m, self._layout.table_m)
        covariances = self._covariances - shared @ precisions @ shared.mT
        self._covariances = (covariances + covariances.mT) / 2  # Rounding would make it lopsided.
        costs = ((misses_m * scaled).sum(axis=1) + np.linalg.slogdet(spreads)[1]) / 2
        chances = self._chances * np.exp(costs.min() - costs)
        self._chances = chances / chances.sum()
        self.aim(self._time_s)

    def _mix(self, step_s: float) -> None:
        """Each model starts from both, by the chance that the source came from each."""
        rise, stop = -np.expm1(-step_s * np.array([_RISES_PER_S, _STOPS_PER_S]))
        joint = np.array([[1 - rise, stop], [rise, 1 - stop]]) * self._chances + 1e-12
        self._chances = joint.sum(axis=1)
        shares = joint / self._chances[:, None]
        means = shares @ self._means
        gaps = self._means - means[:, None]
        spreads = self._covariances + gaps[..., None] * gaps[..., None, :]
        self._means, self._covariances = means, np.einsum("tf,tfij->tij", shares, spreads)

    def _dynamics(self, step_s: float) -> tuple[Floats, Floats]:
        """The transition and its noise. A walker's velocity is an Ornstein-Uhlenbeck process."""
        size, point, velocity = self._means.shape[1], self._point, self._velocity
        moves, noises = np.array([np.eye(size)] * 2), np.zeros((2, size, size))
        noises[:, point, point] = _SWAY_M2_PER_S * step_s * np.diag(np.maximum(self._plan, _NOD))
        step_s = min(step_s, _UNHEARD_S)
        kept, plan = math.exp(-step_s / _STEADY_S), np.diag(self._plan)
        moves[0, velocity, velocity], noises[0, velocity, velocity] = 0, _SPEED_M_PER_S**2 * plan
        moves[1, point, velocity] = _STEADY_S * (1 - kept) * plan
        moves[1, velocity, velocity] = kept * plan
        change = _SPEED_M_PER_S**2 * (1 - kept**2) * plan
        noises[1, point, point] += change * step_s**2 / 3
        noises[1, point, velocity] = noises[1, velocity, point] = change * step_s / 2
        noises[1, velocity, velocity] = change
        left = np.exp(-step_s / _ERRORS_S)[:, None, None]
        moves[:, self._errors, self._errors] *= left
        noises[:, self._errors, self._errors] = np.diag(self._tape_m2) * (1 - left**2)
        return moves, noises

    def _slopes(self) -> Floats:
        """(model, baseline, state): how the TDOAs change with the state."""
        slopes = np.zeros((2, len(self._layout), self._means.shape[1]))
        slopes[..., self._point] = self._layout.jacobians(self._means[:, self._point])
        slopes[..., self._errors] = np.eye(len(self._layout))
        return slopes
