"""A node's part in one beat: its steps of the incremental EM, and what it then has to report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from dalas_dsp.arrays import Floats, Ints, Numbers, narrowest
from dalas_dsp.baseline import COARSE_LAGS, LAG_M, LONG_M
from dalas_node.incremental import Share
from dalas_node.listener import Listener
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.estimator import (
    BLOCK_CURVE_STEP,
    EVIDENCE_STEP,
    ONSETS,
    TDOA_STEP_M,
    TEXTURES,
    VOICED,
    Hypothesis,
    PsiCode,
)
from dalas_protocol.messages.live import (
    BEAT_FRAMES,
    CURVE_STEP,
    ENVELOPE_LEVELS,
    PSI_STEP,
    TRAIT_STEP,
    Beat,
    Findings,
    Join,
)

_MOST_CURVES = 3  # More people than this are seldom followed within a quarter of a second.
_SOUNDING = 0.25  # A source's own GCC-PHAT is sent if its gates add up to this,
_FEW_ONSETS = 1.0  # its traits if it had so many onsets,
_FEW_VOICED = 0.5  # and its voice if it had so many frames to itself.
_REACH_M = 0.12  # Even a walker's TDOA is found within this of where it was expected.
_CHANCE = 2.0  # Standard errors. Of a residual that never reaches this, nothing is sent.


class Turn:
    """`psi` is as on the wire. A node without sound has no `listener`, and changes nothing."""

    def __init__(
        self, beat: Beat, join: Join, spacings_m: Sequence[float], listener: Listener | None
    ) -> None:
        self._young, self._spacings_m = beat.young, spacings_m
        self._code = PsiCode(join.settings.psi_bits, join.network_size)
        self._size, self.listener, self.hops = join.ring_size, listener, 0
        if len(beat.psi) != len(beat.sources):
            raise ProtocolError("a beat needs a ψ for each source")
        start = np.outer(beat.psi, np.full(BEAT_FRAMES, PSI_STEP))
        self.psi: Numbers = self._code.packed(start)
        self._share = Share(self._code.unpacked(self.psi) / self._size)
        if listener:
            listener.suppose(beat.sources)

    def step(self, psi: Numbers) -> None:
        """One hop of Algorithm 1."""
        if psi.shape != self.psi.shape:
            raise ProtocolError(f"expected ψ of shape {self.psi.shape}")
        self.psi, code = psi, self._code
        if self.listener and psi.size:
            values = code.unpacked(psi)
            term = self.listener.term(values, self._size)
            onward = self._share.m_step(values, term, lambda x: code.unpacked(code.packed(x)))
            self.psi = code.packed(onward)

    def findings(
        self, envelope: Floats, traits: Mapping[int, Floats], *, with_psi: bool, curves: bool
    ) -> Findings | None:
        if (listener := self.listener) is None:
            return None
        sounding = listener.gates.sum(axis=1)
        rows = np.argsort(-sounding)[: _MOST_CURVES * curves]
        sources = [listener.sources[row] for row in rows if sounding[row] > _SOUNDING]
        residuals = [c * (c.max() > _CHANCE) for (c,) in listener.residual_curves(BEAT_FRAMES)]
        return Findings(
            hops=self.hops,
            psi=self.psi if with_psi else None,
            evidence=_steps(listener.evidence(), EVIDENCE_STEP),
            residuals=[_steps(each, BLOCK_CURVE_STEP) for each in residuals],
            ids=[source.id for source in sources],
            curves=self._curves(listener, sources) if sources else [],
            traits=[
                (source_id, _steps(_worth_sending(row), TRAIT_STEP).tolist())
                for source_id, row in traits.items()
                if row[ONSETS] > _FEW_ONSETS
            ],
            envelope=_steps(np.sqrt(envelope), 1 / ENVELOPE_LEVELS),
        )

    def _curves(self, listener: Listener, sources: Sequence[Hypothesis]) -> list[Ints]:
        """For each baseline, (source, coarse lag). Zeros cost next to nothing to send."""
        old = np.array([source.id not in self._young for source in sources])[:, None]
        curves, found = listener.own_curves([source.id for source in sources], pooled=True), []
        for row, (values, spacing_m) in enumerate(zip(curves, self._spacings_m, strict=True)):
            lags_m = (np.arange(values.shape[1]) - values.shape[1] // 2) * COARSE_LAGS * LAG_M
            tdoas_m = TDOA_STEP_M * np.array([np.mean(source.tdoas[row]) for source in sources])
            far = np.abs(lags_m - tdoas_m[:, None] * (spacing_m <= LONG_M)) > _REACH_M
            found.append(_steps(values * ~(old & far), CURVE_STEP))
        return found


def _worth_sending(traits: Floats) -> Floats:
    voiced = len(traits) > TEXTURES and traits[TEXTURES + VOICED] > _FEW_VOICED
    return traits if voiced else traits[:TEXTURES]


def _steps(values: Floats, step: float) -> Ints:
    return narrowest(np.rint(values / step).astype(np.int64))
