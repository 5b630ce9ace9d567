"""Searches for the map that explains a bundle, from many starts, and says how sure it is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dalas_coordinator.scene.calibration.bundle import CLOCK, HEADING, POSE, Bundle, cauchy
from dalas_coordinator.scene.layouts.room_layout import turned
from dalas_dsp.arrays import Bools, Floats
from dalas_protocol.geometry import Point, distances_m

UNKNOWN = 10.0  # The prior standard error, in metres or radians, of what was not given.

_MOST_STARTS, _LEAST_STARTS = 32, 2
_WORK = 800  # Starts times baselines. A large network has so many equations that few starts do.
_SCATTER_M = 0.4  # The wildest start moves each device by about this much.
_AROUND_M = 2.0  # Sources are first sought this far round the devices,
_CELLS = 16  # on a grid with this many cells along each side.
_HEADINGS = 24
_ROUGH_RAD = 0.2  # How far out a bearing from that grid may be.
_SLACKS_RAD = (0.2, 0.2, 0.1, 0.1, 0.05, 0.05, 0.02, 0.02, 0, 0)
_ROUNDS = 2  # Of placing, turning and adjusting.
_FINALISTS = 6
_POLISH = 15  # Steps.
_TEMPERING = 3.0  # Baselines share microphones and echoes, so they overstate a lead in cost.
_FIXED_M = 0.25  # A map is fixed if its devices and sources are on average surer than this.
_LOST_M = 1.5  # One that is less sure than this counts as no worse.
_LEAST_AGREEMENT = 0.6  # The share of the TDOAs that a map must explain,
_AGREEING_SIGMAS = 3.0  # to within this.


@dataclass(frozen=True)
class Map:
    """The best poses (device, 5) and positions (row, 3), and their expected rms errors.

    The errors take in rival maps. `shape_error_m` is the mean over the map, apart from its frame.
    """

    poses: Floats
    points_m: Floats
    pose_errors: Floats  # (device, 5)
    located: Bools  # (device,): is its place on the map known well enough to be told?
    point_errors_m: Floats  # (row,): on the floor plan, through the errors of the poses.
    shape_error_m: float
    agreement: float

    def error_at_m(self, position_m: Point) -> float:
        """How far out the poses may put a source here: as far as they may the nearest one."""
        nearest = np.linalg.norm(self.points_m - position_m, axis=1).argmin()
        return float(self.point_errors_m[nearest])

    @property
    def explains(self) -> bool:
        return self.agreement > _LEAST_AGREEMENT

    @property
    def fixed(self) -> bool:
        return self.explains and self.shape_error_m < _FIXED_M


def anchors(bundle: Bundle) -> Bools:
    """(device,): those whose place was given."""
    return np.asarray(bundle.rig.sigmas[:, 0] < UNKNOWN)


def framed(bundle: Bundle) -> bool:
    """Do the priors fix a frame: two places, or a place and a heading?"""
    return bool(anchors(bundle).sum() + (bundle.rig.sigmas[:, HEADING] < UNKNOWN).sum() > 1)


def best_map(bundle: Bundle) -> Map:
    rig = bundle.rig
    count = int(np.clip(_WORK // len(rig.owners), _LEAST_STARTS, _MOST_STARTS))
    poses = _starts(bundle, count)
    slack_rad = np.where(bundle.bridges, 0, rig.sigmas[rig.owners[:, 0], HEADING]) + _ROUGH_RAD
    for _ in range(_ROUNDS):
        points_m = _placed(bundle, poses, slack_rad)
        poses, points_m = bundle.adjusted(_turned(bundle, poses, points_m), points_m, _SLACKS_RAD)
        slack_rad = np.full_like(slack_rad, _ROUGH_RAD)

    # The mirror image of the best is its likeliest rival.
    kept = np.argsort(bundle.cost(poses, points_m))[:_FINALISTS]
    images, image_points_m = _mirrored(bundle, poses[kept[:1]], points_m[kept[:1]])
    poses, points_m = bundle.adjusted(
        np.concatenate([poses[kept], images]),
        np.concatenate([points_m[kept], image_points_m]),
        [0.0] * _POLISH,
    )
    return _judged(bundle, poses, points_m)


def _starts(bundle: Bundle, count: int) -> Floats:
    """(start, device, 5): from the tamest to the wildest, and every other one mirrored."""
    rig, known, rng = bundle.rig, anchors(bundle), np.random.default_rng(0)
    poses = np.tile(rig.means, (count, 1, 1))
    if bundle.bridges.any():
        arrivals_m = _arrivals_m(bundle)
        poses[..., CLOCK] = (arrivals_m.max(axis=0) + arrivals_m.min(axis=0)) / 2
        plans_m = np.tile(_scaled_m(arrivals_m), (count, 1))
        plans_m[1::2] = plans_m[1::2].conj()
        if known.any():
            plans_m = _aligned(plans_m, _plan(rig.means), known * 1.0)[0]
        poses[:, ~known, :2] = np.dstack([plans_m.real, plans_m.imag])[:, ~known]
    wildness = np.arange(count) // 2 / (count / 2)
    scatter_m = np.where(known, 4 * rig.sigmas[:, 0], _SCATTER_M)
    poses[..., :2] += (
        rng.standard_t(3, (*poses.shape[:2], 2)) * np.outer(wildness, scatter_m)[..., None]
    )
    return poses


def _arrivals_m(bundle: Bundle) -> Floats:
    """(row, device): the ranges that the bridges give, less their mean, for the surer rows."""
    heard, differences = bundle.heard, (bundle.devices[1] - bundle.devices[0])[bundle.bridges]
    sure = heard.shares >= np.median(heard.shares) / 2
    return np.asarray(heard.tdoas_m[sure][:, bundle.bridges] @ np.linalg.pinv(differences).T)


def _scaled_m(arrivals_m: Floats) -> Floats:
    """(device,) as x + iy, by classical multidimensional scaling.

    With sources all round, the TDOA between two devices ranges over twice their distance.
    """
    squares_m2 = (np.ptp(arrivals_m[:, :, None] - arrivals_m[:, None], axis=0) / 2) ** 2
    centring = np.eye(len(squares_m2)) - 1 / len(squares_m2)
    sizes, axes = np.linalg.eigh(-centring @ squares_m2 @ centring / 2)
    return np.asarray(axes[:, -2:] * np.sqrt(np.abs(sizes[-2:])) @ [1j, 1])


def _placed(bundle: Bundle, poses: Floats, slack_rad: Floats) -> Floats:
    """(start, row, 3): each source at the best cell of a grid round the devices."""
    tdoas_m, precisions = (
        each.astype(np.float32)[:, None]
        for each in (bundle.heard.tdoas_m, 1 / bundle.variances_m2(slack_rad))
    )
    found_m = []
    for own in poses:
        axes_m = np.linspace(own.min(axis=0) - _AROUND_M, own.max(axis=0) + _AROUND_M, _CELLS).T
        cells_m = np.stack(np.meshgrid(*axes_m[:2], bundle.heights_m.max()), -1).reshape(-1, 3)
        residuals_m = tdoas_m - bundle.rig.tdoas_m(own, cells_m).astype(np.float32)
        found_m.append(cells_m[cauchy(residuals_m**2 * precisions).sum(axis=2).argmin(axis=1)])
    points_m = np.array(found_m)
    points_m[..., 2] = bundle.heights_m
    return points_m


def _turned(bundle: Bundle, poses: Floats, points_m: Floats) -> Floats:
    """Each device turned to the heading at which its own baselines best fit these sources."""
    rig, best, least = bundle.rig, poses.copy(), np.full(poses.shape[:-1], np.inf)
    own = bundle.devices[0] * ~bundle.bridges[:, None]
    for turn_rad in np.arange(_HEADINGS) * 2 * np.pi / _HEADINGS:
        trial = poses + turn_rad * np.eye(POSE)[HEADING]
        costs = bundle.heard.shares @ cauchy(bundle.squares(trial, points_m, _ROUGH_RAD)) @ own
        costs += cauchy((rig.strays(trial) / rig.sigmas)[..., HEADING] ** 2)
        best[costs < least], least = trial[costs < least], np.minimum(costs, least)
    return best


def _mirrored(bundle: Bundle, poses: Floats, points_m: Floats) -> tuple[Floats, Floats]:
    """The mirror image of maps, laid back on the devices whose places were given."""
    rig, poses, points_m = bundle.rig, poses * [1, -1, 1, -1, 1], points_m * [1, -1, 1]
    # A device is not mirrored itself, but turned to where its microphones best match their images.
    arms_m = _plan(rig.arms_m[:, 1] - rig.arms_m[:, 0]) * ~bundle.bridges
    poses[..., HEADING] -= np.angle(arms_m**2 @ bundle.devices[0])
    if (known := anchors(bundle)).any():
        plans_m, turns_rad = _aligned(_plan(poses), _plan(rig.means), known * 1.0)
        points_m = turned(points_m - poses[:, :1, :3] * [1, 1, 0], turns_rad)
        poses[..., :2] = np.dstack([plans_m.real, plans_m.imag])
        poses[..., HEADING] += turns_rad
        points_m[..., :2] += poses[:, :1, :2]
    return poses, points_m


def _judged(bundle: Bundle, poses: Floats, points_m: Floats) -> Map:
    """The best of these maps. Its errors are those of a Laplace approximation, and its rivals'."""
    costs, shares, count = bundle.cost(poses, points_m), bundle.heard.shares, poses.shape[1]
    best = int(costs.argmin())
    chances = np.exp((costs[best] - costs) / _TEMPERING)
    pose_modes, point_modes = bundle.spread(poses[best], points_m[best], UNKNOWN)
    pose_modes, point_modes = (modes * _TEMPERING**0.5 for modes in (pose_modes, point_modes))

    # Devices and places alike are marks on the plan. A far source says little of the map.
    plans_m = np.hstack([_plan(poses), _plan(points_m)])
    near = distances_m(points_m[best], poses[best, :, :3]).min(axis=1) < 2 * _AROUND_M
    weights = np.append(np.ones(count), shares * near)
    modes_m = np.vstack([_plan(pose_modes.mT), _plan(point_modes.mT)]).T
    rivals_m = _aligned(plans_m, plans_m[best], weights)[0] - plans_m[best]
    shape_m2 = _mean_squares(_unframed(modes_m, plans_m[best], weights), rivals_m, chances)
    own_m2 = _mean_squares(modes_m, plans_m - plans_m[best], chances)
    marks_m2 = own_m2 if framed(bundle) else shape_m2

    strays = bundle.rig.strays(poses - poses[best] + bundle.rig.means)
    heard = np.isfinite(bundle.heard.variances_m2)
    agreeing = heard & (bundle.squares(poses[best], points_m[best]) < _AGREEING_SIGMAS**2)
    return Map(
        poses[best],
        points_m[best],
        np.sqrt(_mean_squares(np.moveaxis(pose_modes, -1, 0), strays, chances)),
        shape_m2[:count] < (2 * _FIXED_M) ** 2,
        np.sqrt(marks_m2[count:]),
        float(np.average(np.minimum(np.sqrt(shape_m2), _LOST_M), weights=weights)),
        float(shares @ agreeing.sum(axis=1) / (shares @ heard.sum(axis=1))),
    )


def _mean_squares(modes: Floats, rivals: Floats, chances: Floats) -> Floats:
    """From independent errors (mode, ...), and the gaps to rivals (rival, ...) of these chances.

    Many starts may end in one map, so the worst rival counts, and not their sum.
    """
    risks = (np.abs(rivals).T ** 2 * chances / (1 + chances)).T
    return np.asarray((np.abs(modes) ** 2).sum(axis=0) + risks.max(axis=0))


def _plan(points_m: Floats) -> Floats:
    """x + iy."""
    return np.asarray(points_m[..., 0] + 1j * points_m[..., 1])


def _aligned(plans_m: Floats, target_m: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Plans (map, mark), shifted and turned onto a target (Procrustes); and the angles (map, 1)."""
    weights = weights / weights.sum()
    plans_m = plans_m - plans_m @ weights[:, None]
    turns_rad = np.angle((plans_m.conj() * target_m) @ weights[:, None])
    return plans_m * np.exp(1j * turns_rad) + target_m @ weights, turns_rad


def _unframed(modes_m: Floats, plan_m: Floats, weights: Floats) -> Floats:
    """Small changes (mode, mark) of a plan, less the parts that only shift or turn it."""
    weights = weights / weights.sum()
    modes_m, turn_m = modes_m - modes_m @ weights[:, None], 1j * (plan_m - plan_m @ weights)
    turns_rad = (modes_m * turn_m.conj()).real @ weights / (np.abs(turn_m) ** 2 @ weights + 1e-9)
    return np.asarray(modes_m - np.outer(turns_rad, turn_m))
