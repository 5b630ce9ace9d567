"""Which sources exist. A source must lead in some frames; an echo never beats its own source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dalas_coordinator.scene.layouts.layout import Layout
from dalas_coordinator.scene.source import Source
from dalas_dsp.arrays import Floats

ECHO = 0.4  # The share of a source's evidence that its echoes may give any other.
LEAST_PROOF = 1.2  # Standard errors above chance, in all.

_IMAGE = 2.5  # A source whose fit presses against a wall is likely a mirror image behind it.
_ECHO_DECAY = 0.3  # What is left of the echoes a frame later.
_PER_CORRELATION = 2.5  # The share grows by this much if two sources' syllables coincide fully.
_SYLLABLE_FRAMES, _PHRASE_FRAMES = 5, 31  # Changes between these two lengths are compared.
_GAPS = np.abs(np.arange(_PHRASE_FRAMES) - _PHRASE_FRAMES // 2)
_BAND_PASS = (2 * _GAPS < _SYLLABLE_FRAMES) / _SYLLABLE_FRAMES - 1 / _PHRASE_FRAMES
_OPPOSED = -0.05  # Two voices' ψ correlate less than this,
_HALF = 0.6  # if they are this alike at `_RIVAL_M`.
_CHANCE = 2.4  # Standard errors that one baseline alone reaches by accident.
_CERTAIN = 6.0  # A lead above this proves no more.
_SAME_M, _SAME_PER_M = 0.005, 0.023  # TDOAs are alike within 5 mm, or about a degree of bearing.
_DOUBLE = 0.7  # Sources that are this alike are one.
_RIVAL = 0.5  # Sources that are this alike at `_RIVAL_M` take each other's evidence away.
_RIVAL_M = 0.014


def with_leads(
    sources: Sequence[Source], frames: range, layout: Layout, echo: float = ECHO
) -> list[Source]:
    """(E11): each source's evidence, less what chance and another's echoes could explain."""
    shape = len(sources), len(frames)
    held = np.maximum(np.reshape([s.during(s.evidence, frames) for s in sources], shape), 0)
    walls = np.reshape([layout.at_wall(source.positions_m).all() for source in sources], (-1, 1))
    doubts = np.where(walls, _IMAGE, 1)
    shares = echo * doubts + _PER_CORRELATION * np.maximum(_in_step(held, held), 0)
    np.fill_diagonal(shares, 0)
    held[:, 1:] = np.maximum(held[:, 1:], _ECHO_DECAY * held[:, :-1])
    explained = (shares[..., None] * held).max(axis=1, initial=0)
    explained += doubts * np.reshape([_chance(source, layout) for source in sources], (-1, 1))
    return [
        replace(s, lead=s.evidence - echoes[s.frames.start - frames.start :][: len(s.frames)])
        for s, echoes in zip(sources, explained, strict=True)
    ]


def _chance(source: Source, layout: Layout) -> float:
    """The fewer baselines hear a place, the likelier it is that they agree by accident."""
    return float(_CHANCE / layout.nearness(source.positions_m).sum(axis=1).mean())


def _in_step(values: Floats, evidence: Floats) -> Floats:
    """(source, other): the correlation of two sources' syllables in `values` (source, frame).

    It is -1 unless the other has more `evidence`, since an echo is weaker than its source.
    """
    syllables = np.reshape([_syllables(row) for row in values], values.shape)
    gram, powers = syllables @ syllables.T, (evidence**2).sum(axis=1)
    sizes = np.sqrt(np.diag(gram)) + 1e-6
    return np.where(powers[:, None] < powers, gram / sizes / sizes[:, None], -1)


def _whole(sources: Sequence[Source], frames: range, layout: Layout) -> list[Source]:
    """Less those that are the weaker half of one voice, whose bands a room has bent apart.

    Two voices with much the same TDOAs vie for each onset, so their ψ are anticorrelated.
    """
    psi = np.reshape([s.during(s.psi, frames) for s in sources], (len(sources), len(frames)))
    evidence = np.reshape([s.during(s.evidence, frames) for s in sources], psi.shape)
    halves = set()
    for weak, strong in zip(*np.nonzero(_in_step(psi, evidence) > _OPPOSED), strict=True):
        (alike,) = _likenesses(sources[weak], [sources[strong]], layout, _RIVAL_M)
        if alike > _HALF:
            halves.add(weak)
    return [source for index, source in enumerate(sources) if index not in halves]


def _syllables(values: Floats) -> Floats:
    """(frame,): the moving mean over a syllable, less that over a phrase."""
    return np.convolve(values, _BAND_PASS)[_PHRASE_FRAMES // 2 :][: len(values)]


def wins(source: Source) -> Floats:
    """(frame,): by how much a source leads beyond chance."""
    return np.asarray(np.clip(source.lead, 0, _CERTAIN))


def proof(source: Source) -> float:
    """All that a source wins, less its best frame: one click is nothing."""
    won = wins(source)
    return float(won.sum() - won.max(initial=0))


def survivors(sources: Sequence[Source], frames: range, layout: Layout) -> list[Source]:
    """Backward elimination: drop the weakest until all have enough proof.

    A source that was like a dropped one is spared, since it gets that one's onsets in the next fit.
    """
    kept, spared = with_leads(_whole(sources, frames, layout), frames, layout), set[int]()
    while weak := [s for s in kept if s.id not in spared and proof(s) < LEAST_PROOF]:
        weakest = min(weak, key=lambda s: (proof(s), s.psi.sum()))
        kept = with_leads([s for s in kept if s is not weakest], frames, layout)
        likenesses = _likenesses(weakest, kept, layout, _RIVAL_M)
        spared |= {s.id for s, alike in zip(kept, likenesses, strict=True) if alike > _RIVAL}
    return kept


def distinct(sources: Sequence[Source], layout: Layout) -> list[Source]:
    """Less those whose signature is that of an earlier one in the list."""
    kept: list[Source] = []
    tolerances_m = np.hypot(_SAME_M, _SAME_PER_M * layout.spacings_m)
    for source in sources:
        if all(alike < _DOUBLE for alike in _likenesses(source, kept, layout, tolerances_m)):
            kept.append(source)
    return kept


def _likenesses(
    source: Source, others: Sequence[Source], layout: Layout, within_m: Floats | float
) -> Iterator[float]:
    """From 0 to 1: how much of a source's sound has TDOAs that each of the others has too."""
    nearness = layout.nearness(source.positions_m.mean(axis=0))
    frames, weights = (
        np.arange(source.frames.start, source.frames.stop, 2),
        source.psi[::2] ** 2 + 1e-9,
    )
    nearness, weights, own_m = (
        nearness / nearness.sum(),
        weights / weights.sum(),
        source.tdoas_at(frames),
    )
    for other in others:
        if source.moving or other.moving:
            shared = slice(*frames.searchsorted([other.frames.start, other.frames.stop]))
            gaps_m, shares = own_m[shared] - other.tdoas_at(frames[shared]), weights[shared]
        else:
            gaps_m, shares = source.tdoas_m - other.tdoas_m, np.ones(1)
        yield float(shares @ np.exp(-0.5 * (gaps_m / within_m) ** 2) @ nearness)
