"""Messages of the estimator, which works on one section of the timeline at a time.

They hold no coordinates: to a node, a source is the TDOAs that its own baselines hear.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from dalas_dsp.arrays import Floats, Ints, Numbers
from dalas_dsp.elementary import asinh, sinh
from dalas_dsp.voicing import TIMBRE_BANDS
from dalas_protocol.messages.base import Count, Message, Query

BLOCK_FRAMES = 4  # New sources are sought in blocks of this many frames of 32 ms.
MAX_FRAMES = 1024  # These two bound a node's memory and work for one request.
MAX_SOURCES = 64
FIRST_WEIGHT = 0.03  # The ψ with which a new source starts, in every frame.

# Whole numbers on the wire count these steps.
TDOA_STEP_M = 1e-4
NEARNESS_STEP = 0.01
EVIDENCE_STEP = 0.5
BLOCK_CURVE_STEP = 0.5
POOLED_CURVE_STEP = 0.04

_FINEST_STEP = 0.08  # Of ψ, over the size of the ring. Chance seldom gives a node half as much.
_SHORT_RING = 8  # A shorter ring has the same steps as this one.
_RISE_STEP, _EXACT_STEP = 0.6, 1e-4  # Of a node's rise of ψ on a tree, as a share of ψ.
_KNEE = 0.1  # Above this ψ, steps grow in proportion.
_TOP = 3.0  # About asinh(1 / _KNEE), at which ψ is 1.

# docs/estimator.md defines the sums that describe a source. Its texture is given for each cell.
CELL_FRAMES = 8
ONSETS, STRONG, HARMONIC, FRAMES, BREADTH, CENTROID, CENTROID_SQUARED, WITHIN = range(TEXTURES := 8)
# Its voice is given for the whole section.
PITCH_BINS = 24
VOICED = 0
PITCH = slice(VOICED + 1, VOICED + 1 + PITCH_BINS)
TIMBRE = slice(PITCH.stop, PITCH.stop + TIMBRE_BANDS)
VOICE_SUMS = TIMBRE.stop


class Wiring(IntEnum):
    """What is wrong with a baseline. `SWAPPED` and `REVERSED` are bits, which add up to `BOTH`."""

    AS_GIVEN = 0
    SWAPPED = 1
    REVERSED = 2  # One microphone's polarity.
    BOTH = 3
    UNFIT = 4  # It hears nobody where the others do, and is left out.


Changes = list[tuple[int, Wiring]]  # A baseline's wiring from each of these rising frames on.


def wiring_at(changes: Changes, frames: Ints) -> Ints:
    """The wiring in each frame. Before the first change it is as given."""
    starts, states = [start for start, _ in changes], [Wiring.AS_GIVEN, *(w for _, w in changes)]
    return np.array(states)[np.searchsorted(starts, frames, side="right")]


class Section(Struct, frozen=True, array_like=True):
    """Frames of the network's timeline, and the wiring of each of the node's baselines in them."""

    first: int
    frames: Annotated[int, Meta(ge=1, le=MAX_FRAMES)]
    wirings: list[Changes]


class Hypothesis(Struct, frozen=True, array_like=True):
    """A source as one node should hear it, from frame `first` to `stop` of the section.

    `knots` are rising frames. The rest is given for each knot, and is linear in between.
    """

    id: Count
    first: Count
    stop: Count
    knots: Annotated[list[int], Meta(min_length=1, max_length=MAX_FRAMES)]
    tdoas: list[list[int]]  # (baseline, knot)
    nearness: list[list[Count]]  # (baseline, knot). Its mean square over the network is 1.

    def __post_init__(self) -> None:
        if any(len(row) != len(self.knots) for row in self.tdoas + self.nearness):
            raise ValueError("a source needs a TDOA and a nearness for each knot")


Hypotheses = Annotated[list[Hypothesis], Meta(max_length=MAX_SOURCES)]


class Attend(Message, frozen=True):
    """Turns a node to a section, with no source in it."""

    section: Section


class Fit(Message, frozen=True):
    """Starts the incremental EM on these sources. The first node also gets the `psi` to start from.

    ψ goes round `laps` times after the first. If `traced`, each step is reported by a `Stepped`.
    """

    number: Count
    sources: Hypotheses
    psi: Numbers | None
    traced: bool
    laps: Annotated[int, Meta(ge=0, le=200)]


class Weights(Message, frozen=True, array_like=True):
    """ψ (source, frame) for step `hop` of a fit. In the last lap, `evidence` is summed too.

    From node to node, integers are differences from those that last crossed that link.
    """

    fit: Count
    hop: Count
    psi: Numbers
    evidence: Ints | None


class Stepped(Message, frozen=True):
    """Progress: the log-likelihood of the sender's own PRPs under the ψ of step `hop`."""

    hop: Count
    log_likelihood: float


class Expect(Query, frozen=True):
    """On a tree: asks for the E-step under this ψ, on the sources of the last `Fit`.

    A term is the rise of ψ, then the evidence if `weighed`, then the log-likelihood if `traced`.
    """

    psi: Numbers
    weighed: bool
    traced: bool


class PsiCode:
    """ψ on the wire: float32, or levels whose steps widen as ψ grows, so that most frames are 0.

    A longer ring has finer levels, since each node adds less.
    """

    def __init__(self, bits: int, ring_size: int) -> None:
        self._exact = bits == 32
        self._levels = _KNEE * max(ring_size, _SHORT_RING) / _FINEST_STEP
        self._dtype = np.min_scalar_type(math.ceil(_TOP * self._levels))

    @classmethod
    def for_a_tree(cls, bits: int) -> PsiCode:
        """A tree rounds ψ once a lap, so its levels do not depend on its size."""
        return cls(bits, _SHORT_RING)

    def packed(self, psi: Floats) -> Numbers:
        psi = psi.astype(np.float32, copy=False).clip(0, 1)
        if self._exact:
            return psi
        return np.asarray(np.rint(asinh(psi / _KNEE) * self._levels), self._dtype)

    def unpacked(self, packed: Numbers) -> Floats:
        if self._exact:
            return np.asarray(np.clip(packed, 0, 1), np.float32)
        return np.asarray(_KNEE * sinh((packed.astype(np.float32) / self._levels).clip(0, _TOP)))

    def rise_steps(self, psi: Floats) -> Floats:
        """The steps in which a tree sums the nodes' rises of ψ. They too widen as ψ grows."""
        return np.asarray(np.hypot(psi, _KNEE) * (_EXACT_STEP if self._exact else _RISE_STEP))


class Correlate(Message, frozen=True):
    """Asks for GCC-PHAT: at each knot of these sources, or with None, of the rest in each block."""

    ids: Annotated[list[Count], Meta(max_length=MAX_SOURCES)] | None


class Curves(Message, frozen=True):
    """For each baseline, (knot or block, coarse lag)."""

    values: list[Ints]


class Describe(Query, frozen=True):
    """Asks for the three parts of a `Description`, end to end."""


class Description(NamedTuple):
    """What the sources of the last fit sound like."""

    textures: Floats  # (source, cell, texture)
    voices: Floats  # (source, voice sum)
    harmonics: Floats  # (frame,): the count of harmonic onsets, whoever made them.

    @classmethod
    def empty(cls, sources: int, frames: int) -> Description:
        cells = -(-frames // CELL_FRAMES)
        return cls(*map(np.zeros, [(sources, cells, TEXTURES), (sources, VOICE_SUMS), (frames,)]))

    def flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    def filled(self, flat: Floats) -> Description:
        """The inverse of `flat`, with the shapes of this one."""
        parts = np.split(flat, np.cumsum([part.size for part in self])[:-1])
        return Description(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))
