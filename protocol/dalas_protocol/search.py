"""What the nodes and the coordinator agree on when they search for speakers."""

from __future__ import annotations

import numpy as np

from dalas_dsp.arrays import Floats
from dalas_protocol.geometry import Room, distances_m

FRAME_S = 0.032  # Frame n of a timeline is centred on n * FRAME_S.
OVERLAP_SCALE = 64  # Overlaps share a sum with frame scores, and need this much finer a step.
OWN_NEARNESS = 0.5  # The power of `nearness` in a speaker's own frames, which far nodes hear too.

_HEIGHT_SLACK_M = 0.2  # People who are said to be of one height are not.
_DIRECT_M = 1.2  # About where, in a room, echoes become as loud as the direct sound.
_BOX_POINTS = 7

# Standard errors of a carefully taped layout. The fit scales them by its own residuals.
_PLACE_ERROR_M = 0.01
_HEADING_ERROR_RAD = 0.015


def heights_m(room: Room) -> tuple[float, float]:
    """The lowest and highest mouth searched."""
    low, high = room.height_m
    slack = max(_HEIGHT_SLACK_M - (high - low) / 2, 0)
    return low - slack, high + slack


def box_m(centres_m: Floats, step_m: float, room: Room) -> Floats:
    """(centre, point, 3): a small lattice round each position, over all heights."""
    offsets_m = (np.arange(_BOX_POINTS) - _BOX_POINTS // 2) * step_m
    box = np.empty((_BOX_POINTS,) * 3 + (3,))
    box[..., 0], box[..., 1] = offsets_m[:, None, None], offsets_m[:, None]
    box[..., 2] = np.linspace(*heights_m(room), _BOX_POINTS)
    return np.asarray(centres_m[:, None] * [1, 1, 0] + box.reshape(-1, 3))


def nearness(points_m: Floats, mics_m: Floats) -> Floats:
    """A pair's weight for positions (..., 3): about the share of direct sound from them."""
    ranges_m = distances_m(points_m, mics_m.mean(axis=0, keepdims=True))[..., 0]
    return np.asarray(1 / (1 + (ranges_m / _DIRECT_M) ** 2))


def path_gradient(points_m: Floats, mics_m: Floats) -> Floats:
    """(..., 3): how a pair's path difference, c·τ(p), changes with position."""
    ranges_m = np.maximum(distances_m(points_m, mics_m), 1e-3)
    bearings = (points_m[..., None, :] - mics_m) / ranges_m[..., None]
    return np.asarray(bearings[..., 1, :] - bearings[..., 0, :])


def layout_variance_m2(gradients: Floats, mics_m: Floats) -> Floats:
    """The variance that errors in a pair's place and heading give its path difference."""
    turned = _HEADING_ERROR_RAD**2 * ((mics_m[1] - mics_m[0]) ** 2).sum()
    return np.asarray(turned + _PLACE_ERROR_M**2 * (gradients**2).sum(axis=-1))
