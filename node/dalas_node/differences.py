"""Differential coding on the ring. From lap to lap and fit to fit, ψ and evidence change little."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dalas_dsp.arrays import Ints, Numbers, narrowest
from dalas_protocol.messages.estimator import Weights


class Differences:
    """One end of the link between two neighbours. `ids` name the rows of the arrays."""

    def __init__(self) -> None:
        self._psi, self._evidence = _Rows(), _Rows()

    def encoded(self, ids: Sequence[int], message: Weights) -> Weights:
        psi, evidence = self._psi.encoded(ids, message.psi), message.evidence
        evidence = None if evidence is None else self._evidence.encoded(ids, evidence)
        return Weights(message.fit, message.hop, psi, evidence)

    def decoded(self, ids: Sequence[int], message: Weights) -> Weights:
        psi, evidence = self._psi.decoded(ids, message.psi), message.evidence
        evidence = None if evidence is None else self._evidence.decoded(ids, evidence)
        return Weights(message.fit, message.hop, psi, evidence)


class _Rows:
    """Both ends remember the integers (source, frame) that last crossed. Floats cross as they are.

    A source that was not among them has a row of zeros.
    """

    def __init__(self) -> None:
        self._rows: dict[int, Ints] = {}

    def encoded(self, ids: Sequence[int], values: Numbers) -> Numbers:
        if values.dtype.kind == "f":
            return values
        differences = values - self._last(ids, values.shape)
        self._rows = dict(zip(ids, values, strict=True))
        return narrowest(differences)

    def decoded(self, ids: Sequence[int], differences: Numbers) -> Numbers:
        if differences.dtype.kind == "f":
            return differences
        values = differences + self._last(ids, differences.shape)
        self._rows = dict(zip(ids, values, strict=True))
        return np.asarray(values)

    def _last(self, ids: Sequence[int], shape: tuple[int, ...]) -> Ints:
        last = np.zeros(shape, np.int32)
        for row, source_id in enumerate(ids):
            last[row] = self._rows.get(source_id, 0)
        return last
