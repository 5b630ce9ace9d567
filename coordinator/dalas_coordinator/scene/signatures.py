"""The M-step for signatures: each baseline's own TDOA for a source, under the layout's prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dalas_coordinator.scene.layouts.fitting import fitted_m
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.search.space import SourceSpace
from dalas_coordinator.scene.source import Source
from dalas_coordinator.scene.trajectories import local_lines
from dalas_dsp.arrays import Floats
from dalas_dsp.baseline import LAG_M
from dalas_dsp.gcc_phat import Correlations
from dalas_protocol.messages.estimator import BLOCK_FRAMES

_PEAKS = 6
_HEARD = 2.5  # Standard errors by which a peak must stand out.
# A peak is sought as if the layout's errors had this many times a careful one's variance,
_LAXITY = 7.0
_ECHO_BLUR_M = 0.003  # and early echoes had moved it by this much.
_CORE_SIGMAS = 3.0  # A peak's merit falls slowly beyond this distance from the prediction,
_FAR_SIGMAS = 10.0  # and is 0 beyond this.
_LEAN_M = 0.03  # The slack for a sitter, whose peaks are then followed for some 10 cm.
_CLEAR = 5.0  # A knot whose peaks are this many standard errors high is half trusted.


def refined(
    sources: Sequence[Source], curves: Sequence[Floats], space: SourceSpace
) -> list[Source]:
    """Each source moved onto its own curves (knot, baseline, lag)."""
    layout, joined = space.layout, np.concatenate(curves)
    starts_m = np.concatenate([source.positions_m for source in sources])
    fixed = np.concatenate([[not source.moving] * len(source.knots) for source in sources])
    if fixed.any():
        starts_m[fixed] = space.relocated(joined[fixed], starts_m[fixed])
    origins_m = layout.origins_m(np.concatenate([source.tdoas_m for source in sources]))
    positions_m = space.zoomed(joined, origins_m, starts_m)
    tdoas_m, variances_m2, _ = heard_tdoas(joined, origins_m, positions_m, layout)
    positions_m = fitted_m(tdoas_m, variances_m2, positions_m, layout)
    tdoas_m, variances_m2, heights = heard_tdoas(joined, origins_m, positions_m, layout)

    results, first = [], 0
    for source in sources:
        own = slice(first, first := first + len(source.knots))
        moved = replace(
            source,
            positions_m=positions_m[own],
            tdoas_m=tdoas_m[own],
            variances_m2=variances_m2[own],
        )
        results.append(_smoothed(moved, source, heights[own], layout) if source.moving else moved)
    return results


def followed(source: Source, curves: Floats, layout: Layout) -> Source:
    """A sitter's signature, moved onto the nearest peaks at each knot at which they are clear."""
    slack_m2 = _LEAN_M**2 * (layout.jacobians(source.positions_m) ** 2).sum(axis=-1)
    tdoas_m, _, heights = peaks_near(
        curves, layout.origins_m(source.tdoas_m), source.tdoas_m, slack_m2
    )
    trust = _trust(heights, source, layout)[:, None]
    return replace(source, tdoas_m=source.tdoas_m + trust * (tdoas_m - source.tdoas_m))


def heard_tdoas(
    curves: Floats, origins_m: Floats, positions_m: Floats, layout: Layout
) -> tuple[Floats, Floats, Floats]:
    """The peak that each baseline hears for (row, 3): its TDOA, variance and height.

    Where there is none, the TDOA is the predicted one, with an infinite variance.
    """
    slack_m2 = _LAXITY * layout.tape_variances_m2(layout.jacobians(positions_m))
    return peaks_near(curves, origins_m, layout.tdoas_m(positions_m), slack_m2)


def peaks_near(
    curves: Floats, origins_m: Floats, predicted_m: Floats, slack_m2: Floats, least: float = _HEARD
) -> tuple[Floats, Floats, Floats]:
    """As `heard_tdoas`, for predicted TDOAs (row, baseline) with these variances."""
    correlations = Correlations(curves, LAG_M)
    peaks = correlations.peaks(_PEAKS)
    sigmas = (
        np.abs(peaks.delays - (predicted_m - origins_m)[..., None])
        / np.sqrt(slack_m2 + _ECHO_BLUR_M**2)[..., None]
    )
    merits = peaks.values / np.hypot(1, sigmas / _CORE_SIGMAS) * (sigmas < _FAR_SIGMAS)
    best, heard = peaks.picked(merits.argmax(axis=-1)[..., None]), merits.max(axis=-1) > least
    lags = correlations.lag_index(best.delays).clip(1, curves.shape[-1] - 2) + np.arange(-1, 2)
    bends = np.take_along_axis(curves, lags, -1) @ [-1, 2, -1]
    # The log-likelihood of a TDOA is half its squared score; the variance is its inverse curvature.
    variances_m2 = LAG_M**2 / np.maximum(best.values[..., 0] * bends, 1e-3)
    return (
        np.where(heard, best.delays[..., 0] + origins_m, predicted_m),
        np.where(heard, variances_m2, np.inf),
        best.values[..., 0] * heard,
    )


def _smoothed(moved: Source, before: Source, heights: Floats, layout: Layout) -> Source:
    """A walker's knots hold little sound each, so they share one height and a smooth path."""
    trust = _trust(heights, moved, layout)
    measured_m = before.positions_m + trust[:, None] * (moved.positions_m - before.positions_m)
    weights = trust / (1.001 - trust) + 1e-3
    positions_m = local_lines(moved.knots / BLOCK_FRAMES, measured_m, weights)
    positions_m[:, -1] = np.average(measured_m[:, -1], weights=weights)
    positions_m = layout.inside(positions_m, layout.table_m)
    offsets_m = trust[:, None] * (moved.tdoas_m - layout.tdoas_m(moved.positions_m))
    tdoas_m = layout.tdoas_m(positions_m) + local_lines(
        moved.knots / BLOCK_FRAMES, offsets_m, weights
    )
    variances_m2 = np.where(trust[:, None] > 0.5, moved.variances_m2, np.inf)
    return replace(moved, positions_m=positions_m, tdoas_m=tdoas_m, variances_m2=variances_m2)


def _trust(heights: Floats, source: Source, layout: Layout) -> Floats:
    """(knot,): from 0 to 1, by how high the peaks (knot, baseline) are at the near baselines."""
    clarity = ((heights * layout.nearness(source.positions_m)).sum(axis=1) / _CLEAR) ** 4
    return np.asarray(clarity / (1 + clarity))
