"""Bundle adjustment: the devices' poses and the sources' positions that best explain signatures.

A pose is x, y and z of a device's centre in metres, its heading in radians, and its clock's offset
as metres of sound. Poses (..., device, 5) and positions (..., row, 3) may have leading axes, so
that many maps are adjusted at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dalas_coordinator.scene.deaths import proof, wins
from dalas_coordinator.scene.layouts.room_layout import turned
from dalas_coordinator.scene.source import Source, interpolated
from dalas_coordinator.scene.speech import speech_score
from dalas_dsp.arrays import Floats, Ints
from dalas_protocol.geometry import distances_m

HEADING, CLOCK, POSE = 3, 4, 5
KNOWN = 1e-4  # The prior standard error of what is not to be estimated.

_OUTLIER_SIGMAS = 2.0
_STRIDE = 0.5  # Metres or radians. A prior on each step holds what the TDOAs say nothing of.
ECHO_M = 0.003  # What early echoes do to a TDOA,
_ECHO_PER_M = 0.008  # and more to that of a longer baseline, whose ends hear other echoes.
_USUAL_BRIDGE_M = 1.5  # The length that is assumed for a baseline between two devices.
CLEAR_PROOF = 15.0  # Fainter sources may have taken an echo's peak for their own.
_SURE_PROOF = 100.0  # A source with this much proof has half a vote.
SAME_PLACE_M = 0.3  # Signatures this close share their echoes, and so share one vote.
LEAST_HEARD = 4  # Baselines. Three are used up by the source's own position.
_MOST_ROWS = 60  # More would only repeat the same places.
_MOST_CANDIDATES = 2000
_THING_M = 0.25  # How far the height of a thing that clatters may be from the table's.


def cauchy(squares: Floats) -> Floats:
    """Minus the log-likelihood of squared standardised residuals, with heavy tails."""
    return np.asarray(_OUTLIER_SIGMAS**2 / 2 * np.log1p(squares / _OUTLIER_SIGMAS**2))


def wrapped(angles_rad: Floats) -> Floats:
    return np.asarray((angles_rad + np.pi) % (2 * np.pi) - np.pi)


@dataclass(frozen=True)
class Rig:
    """What is known of the devices beforehand: their baselines, and a prior on their poses."""

    owners: Ints  # (baseline, 2): the device at each end.
    arms_m: Floats  # (baseline, 2, 3): from its centre to the microphone, at heading 0.
    means: Floats  # (device, 5)
    sigmas: Floats  # (device, 5)

    def ends_m(self, poses: Floats) -> Floats:
        """(..., baseline, 2, 3): the microphones."""
        own = poses[..., self.owners, :]
        return np.asarray(own[..., :3] + turned(self.arms_m, own[..., HEADING]))

    def lags_m(self, poses: Floats) -> Floats:
        """(..., baseline): what the clocks add to each TDOA."""
        return np.asarray(np.diff(poses[..., self.owners, CLOCK])[..., 0])

    def tdoas_m(self, poses: Floats, points_m: Floats) -> Floats:
        """(..., row, baseline)."""
        gaps_m = points_m[..., None, None, :] - self.ends_m(poses)[..., None, :, :, :]
        ranges_m = np.sqrt(np.einsum("...i,...i", gaps_m, gaps_m))
        return np.asarray(np.diff(ranges_m)[..., 0] + self.lags_m(poses)[..., None, :])

    def strays(self, poses: Floats) -> Floats:
        """How far poses are from the prior's."""
        strays = poses - self.means
        strays[..., HEADING] = wrapped(strays[..., HEADING])
        return strays


@dataclass(frozen=True)
class Signatures:
    """Rows of TDOAs (row, baseline), each of one source at one moment."""

    tdoas_m: Floats
    variances_m2: Floats  # Infinite where nothing was heard.
    shares: Floats  # (row,): of a vote.
    points_m: Floats  # (row, coordinate): where the layout under which they were heard put them.
    spoken: Floats  # (row,): 1 for speech, and 0 for a noise.

    @classmethod
    def of(cls, sources: Iterable[Source], used: Ints) -> Signatures | None:
        """The best knot of the clearest sources, at as many places as there are; or of a walk, all.

        Only the `used` baselines are kept. Without a clear source there are no signatures.
        """
        rows = [
            (
                source.tdoas_m[knot, used],
                source.variances_m2[knot, used],
                proof(source) / (proof(source) + _SURE_PROOF),
                source.positions_m[knot],
                float(speech_score([source]) > 0),
            )
            for source in sources
            if proof(source) > CLEAR_PROOF
            for knot in _distinct_knots(source, used)
        ]
        if not rows:
            return None
        rows = sorted(rows, key=lambda row: -row[2])[:_MOST_CANDIDATES]
        tdoas_m, variances_m2, trust, points_m, spoken = map(np.array, zip(*rows, strict=True))
        near = distances_m(points_m, points_m) < SAME_PLACE_M
        kept = np.argsort(-trust / np.tril(near).sum(axis=1), kind="stable")[:_MOST_ROWS]
        shares = trust[kept] / np.maximum(near[kept][:, kept] @ trust[kept], 1)
        return cls(tdoas_m[kept], variances_m2[kept], shares, points_m[kept], spoken[kept])


def _distinct_knots(source: Source, used: Ints) -> list[int]:
    """The knots at which a source was heard, best first, and none at the place of a better one."""
    heard = np.isfinite(source.variances_m2[:, used]).sum(axis=1)
    won = wins(source) @ interpolated(np.array(source.frames), source.knots, np.eye(len(heard)))
    kept: list[int] = []
    for knot in np.argsort(-won * heard).tolist():
        gaps_m = np.linalg.norm(source.positions_m[kept] - source.positions_m[knot], axis=1)
        if heard[knot] >= min(LEAST_HEARD, len(used)) and (gaps_m > SAME_PLACE_M).all():
            kept.append(knot)
    return kept


class Bundle:
    """One problem: a rig, what it heard, and the heights of mouths and of the table."""

    def __init__(
        self, rig: Rig, heard: Signatures, mouths_m: tuple[float, float], table_m: float
    ) -> None:
        self.rig, self.heard, self._table_m = rig, heard, table_m
        self.heights_m = np.where(heard.spoken, np.mean(mouths_m), table_m + _THING_M / 2)
        self.height_sigmas_m = np.where(heard.spoken, np.ptp(mouths_m) / 12**0.5, _THING_M)
        self.devices = np.eye(len(rig.means))[rig.owners.T]  # (end, baseline, device)
        own_m = np.linalg.norm(rig.arms_m[:, 1] - rig.arms_m[:, 0], axis=1)
        self.bridges = rig.owners[:, 0] != rig.owners[:, 1]
        self.spacings_m = np.where(self.bridges, _USUAL_BRIDGE_M, own_m)
        self.echoes_m2 = ECHO_M**2 + (_ECHO_PER_M * self.spacings_m) ** 2

    def variances_m2(self, slack_rad: Floats | float = 0.0) -> Floats:
        """(row, baseline), if every bearing may also be out by this angle."""
        slack_m2 = (slack_rad * self.spacings_m) ** 2
        return np.asarray(self.heard.variances_m2 + self.echoes_m2 + slack_m2)

    def squares(self, poses: Floats, points_m: Floats, slack_rad: float = 0.0) -> Floats:
        """(..., row, baseline): the squared standardised residuals."""
        residuals_m = self.heard.tdoas_m - self.rig.tdoas_m(poses, points_m)
        return np.asarray(residuals_m**2 / self.variances_m2(slack_rad))

    def cost(self, poses: Floats, points_m: Floats) -> Floats:
        """(E13), for each map."""
        heights = ((points_m[..., 2] - self.heights_m) / self.height_sigmas_m) ** 2 / 2
        rows = cauchy(self.squares(poses, points_m)).sum(axis=-1) + heights
        priors = cauchy((self.rig.strays(poses) / self.rig.sigmas) ** 2).sum(axis=(-2, -1))
        return np.asarray(rows @ self.heard.shares + priors)

    def adjusted(
        self, poses: Floats, points_m: Floats, slacks_rad: Sequence[float]
    ) -> tuple[Floats, Floats]:
        """A damped Gauss-Newton step for each slack, which should fall to 0.

        That is graduated non-convexity: no residual is an outlier until the rest fit better.
        """
        for slack_rad in slacks_rad:
            step = _Step(self, poses, points_m, slack_rad, _STRIDE)
            change = np.linalg.solve(step.information, step.pull[..., None])
            poses = poses + change.reshape(poses.shape)
            points_m = points_m + step.moves_m - (step.follows @ change[..., None, :, :])[..., 0]
            # A flat array cannot tell above from below.
            points_m[..., 2] = np.maximum(points_m[..., 2], self._table_m)
        return poses, points_m

    def spread(self, poses: Floats, points_m: Floats, reach_m: float) -> tuple[Floats, Floats]:
        """How the poses (device, 5, mode) and positions (row, 3, mode) of one map may be out.

        The modes are independent, and each has a variance of 1. The positions' own errors, given
        the poses, are left out. What nothing fixes is taken to be out by `reach_m`.
        """
        step = _Step(self, poses, points_m, 0.0, reach_m)
        modes = np.linalg.inv(np.linalg.cholesky(step.information)).T
        return modes.reshape(*poses.shape, -1), -step.follows @ modes


class _Step:
    """The normal equations of the poses, once the Schur complement has eliminated the positions.

    A position changes by `moves_m`, less `follows` (..., row, 3, pose) times the poses' change.
    """

    def __init__(
        self, bundle: Bundle, poses: Floats, points_m: Floats, slack_rad: float, stride: float
    ) -> None:
        rig, shares, lead = bundle.rig, bundle.heard.shares, poses.shape[:-2]
        ends_m = rig.ends_m(poses)[..., None, :, :, :]
        gaps_m = points_m[..., None, None, :] - ends_m  # (..., row, baseline, end, 3)
        ranges_m = np.sqrt(np.einsum("...i,...i", gaps_m, gaps_m) + 1e-8)
        residuals_m = bundle.heard.tdoas_m - np.diff(ranges_m)[..., 0]
        residuals_m -= rig.lags_m(poses)[..., None, :]
        weights = 1 / (bundle.variances_m2(slack_rad) + (residuals_m / _OUTLIER_SIGMAS) ** 2)

        signs = np.array([-1.0, 1.0])
        slopes = gaps_m * (signs / ranges_m)[..., None]
        arms_m = ends_m - poses[..., None, rig.owners, :3]
        by_source, by_pose = slopes.sum(axis=-2), np.empty((*ranges_m.shape, POSE))
        by_pose[..., :3], by_pose[..., CLOCK] = -slopes, signs
        by_pose[..., HEADING] = slopes[..., 0] * arms_m[..., 1] - slopes[..., 1] * arms_m[..., 0]

        weighted, up = (by_source * weights[..., None]).mT, bundle.height_sigmas_m**-2
        inverse = np.linalg.inv(
            weighted @ by_source + np.eye(3) / stride**2 + up[:, None, None] * np.diag([0, 0, 1])
        )
        pulls = weighted @ residuals_m[..., None]
        pulls[..., 2, 0] += up * (bundle.heights_m - points_m[..., 2])
        first, second = (
            devices.T @ (weighted[..., None] * by_pose[..., None, :, end, :])
            for end, devices in enumerate(bundle.devices)
        )
        coupling = (first + second).reshape(*weighted.shape[:-1], -1)
        self.moves_m, self.follows = (inverse @ pulls)[..., 0], inverse @ coupling

        slopes = by_pose.reshape(*weights.shape, 2 * POSE).swapaxes(-3, -2)
        voted = (slopes * (weights * shares[:, None]).mT[..., None]).mT  # (..., baseline, 10, row)
        size = poses.shape[-2] * POSE
        columns = (rig.owners[..., None] * POSE + np.arange(POSE)).reshape(-1, 2 * POSE)
        cells = columns[:, :, None] * size + columns[:, None]
        information = _scattered(voted @ slopes, cells, size**2).reshape(*lead, size, size)
        pull = _scattered((voted @ residuals_m.mT[..., None])[..., 0], columns, size)

        shared = (coupling * shares[:, None, None]).reshape(*lead, -1, size).mT
        information -= shared @ self.follows.reshape(*lead, -1, size)
        pull -= (shared @ self.moves_m.reshape(*lead, -1, 1))[..., 0]
        strays = rig.strays(poses).reshape(*lead, size)
        priors = 1 / (rig.sigmas.ravel() ** 2 + (strays / _OUTLIER_SIGMAS) ** 2)
        self.information = information + (priors + stride**-2)[..., None] * np.eye(size)
        self.pull = pull - priors * strays


def _scattered(values: Floats, cells: Ints, size: int) -> Floats:
    """(..., size): the sums of `values` (..., *cells.shape) in their cells."""
    flat = values.reshape(-1, cells.size)
    sums = [np.bincount(cells.ravel(), each, size) for each in flat]
    return np.reshape(sums, (*values.shape[: -cells.ndim], size))
