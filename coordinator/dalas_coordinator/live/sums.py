"""The nodes' findings in one beat, checked and put together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dalas_coordinator.live.track import Track
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.ring import LEAST_PRESENT
from dalas_dsp.arrays import Floats
from dalas_dsp.baseline import COARSE_LAGS, lag_reach, own_reach
from dalas_protocol.messages.estimator import (
    BLOCK_CURVE_STEP,
    EVIDENCE_STEP,
    FIRST_WEIGHT,
    TEXTURES,
    VOICE_SUMS,
    PsiCode,
)
from dalas_protocol.messages.live import BEAT_FRAMES, CURVE_STEP, TRAIT_STEP, Findings


@dataclass(frozen=True)
class Sums:
    """`curves` (baseline, coarse lag) and `traits` (sum,) are by the track's id."""

    psi: Floats  # (track, frame)
    evidence: Floats  # (track, frame)
    residuals: Floats  # (baseline, coarse lag)
    curves: dict[int, Floats]
    traits: dict[int, Floats]
    present: Floats  # (baseline,): 1 if its node reported, and otherwise 0.


class Adder:
    def __init__(self, layout: Layout, code: PsiCode) -> None:
        self._layout, self._code = layout, code
        self._lags, self._own_lags = (
            [2 * (reach(each) // COARSE_LAGS) + 1 for each in layout.spacings_m]
            for reach in (lag_reach, own_reach)
        )

    def fits(self, node_id: str, findings: Findings, tracks: int) -> bool:
        """Has it the shapes that this beat asked for?"""
        rows, shape = self._layout.baselines_of[node_id], (tracks, BEAT_FRAMES)
        own = [(len(findings.ids), lags) for lags in self._own_lags[rows] if findings.ids]
        return (
            {each.shape for each in (findings.evidence, findings.psi) if each is not None}
            == {shape}
            and [each.shape for each in findings.residuals] == [(n,) for n in self._lags[rows]]
            and [each.shape for each in findings.curves] == own
            and all(len(row) in (TEXTURES, TEXTURES + VOICE_SUMS) for _, row in findings.traits)
            and findings.envelope.shape == (2 * BEAT_FRAMES,)
        )

    def added(self, found: Mapping[str, Findings], tracks: Sequence[Track]) -> Sums:
        layout, shape = self._layout, (len(tracks), BEAT_FRAMES)
        psi, total = np.full(shape, FIRST_WEIGHT), np.zeros(shape)
        residuals = np.zeros((len(layout), max(self._lags)), np.float32)
        curves: dict[int, Floats] = {}
        traits: dict[int, Floats] = {}
        present = np.zeros(len(layout))
        # The ψ that stands is the one that has come furthest.
        for node_id, findings in sorted(found.items(), key=lambda each: each[1].hops):
            rows = layout.baselines_of[node_id]
            present[rows], total = 1, total + findings.evidence * EVIDENCE_STEP
            psi = psi if findings.psi is None else self._code.unpacked(findings.psi)
            for baseline, values in enumerate(findings.residuals, rows.start):
                _centred(residuals[baseline], values * BLOCK_CURVE_STEP)
            for baseline, values in enumerate(findings.curves, rows.start):
                for track_id, row in zip(findings.ids, values, strict=True):
                    empty = np.zeros_like(residuals)
                    _centred(curves.setdefault(track_id, empty)[baseline], row * CURVE_STEP)
            for track_id, sums in findings.traits:
                whole = traits.setdefault(track_id, np.zeros(TEXTURES + VOICE_SUMS))
                whole[: len(sums)] += np.multiply(sums, TRAIT_STEP / len(found))
        points_m = np.reshape([t.motion.point_m for t in tracks], (-1, layout.coordinates))
        shares = np.maximum(layout.nearness(points_m) ** 2 @ present, LEAST_PRESENT)
        return Sums(
            psi, total / np.sqrt(shares[:, None] * len(layout)), residuals, curves, traits, present
        )


def _centred(target: Floats, values: Floats) -> None:
    """Put a shorter curve (..., lag) in the middle of a longer one."""
    first = (target.shape[-1] - values.shape[-1]) // 2
    target[..., first : first + values.shape[-1]] = values
