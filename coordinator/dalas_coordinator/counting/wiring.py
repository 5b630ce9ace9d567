"""Faults that show only beside the other nodes: swapped or reversed channels, or no agreement."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

import numpy as np

from dalas_coordinator.cluster.session import Session
from dalas_coordinator.counting.fitting import swap_gains
from dalas_dsp.arrays import Bools, Floats
from dalas_protocol.messages.base import Done
from dalas_protocol.messages.membership import Condition
from dalas_protocol.messages.search import Agreement, Rewire

MUTE = Rewire(mute=True)

_WITNESSES = 3  # Two pairs' bearings cross somewhere, whatever is wrong with them.
_MAJORITY = 0.6  # Of the other nodes that hear a position clearly.
_CLEAR = 6.0  # Standard errors from which a node's best delay is more than chance.
_CERTAIN = 15.0  # The same, over all speakers, before a node is corrected or blamed.
_AGREES = 0.8  # Shares of a node's best match, at the speakers' delays.
_DISAGREES = 0.3
_MARGIN = 0.12
_SOUND, _UNSOUND = 0.8, 0.65  # The consensus of a network that is right, and of one that is not.
_MANY = 0.25  # With more of the nodes muted, the rest may agree by chance.
_LAX = 40.0  # Residuals as from headings that are over 5 degrees out.
_TIGHTER = 4.0
_LIVELY_DB = 6.0  # Recordings that vary less hold nothing to judge a layout by.
_TRIALS = 4  # Correcting some nodes can show up others.
_MIRRORED = 0.55  # Votes that a swap must gain, where a node has one for each speaker.
_CURED = 0.85  # The share of its best matches that a node must reach to count as corrected.
_CLOSER = 2.0  # A fall in laxity that is more than chance.

_FINDINGS: dict[Rewire, tuple[Condition, str]] = {
    Rewire(swap=True): ("corrected", "its channels were swapped, or its microphones listed so"),
    Rewire(reverse=True): ("corrected", "one channel had reversed polarity"),
    Rewire(swap=True, reverse=True): (
        "corrected",
        "its channels were swapped, and one had reversed polarity",
    ),
    MUTE: (
        "dropped",
        "its delays agree with no other node's: check its position, heading, channels and audio",
    ),
}


class Search(Protocol):
    agreements: dict[str, Agreement]
    laxity: float


S = TypeVar("S", bound=Search)


def mended(session: Session, search_without: Callable[[Collection[str]], S]) -> S:
    """Search, then rewire suspects and search again. Changes stay if the network agrees more."""
    search = search_without(())

    def tried(cures: Mapping[str, Rewire], better: Callable[[Search, Search], bool]) -> bool:
        nonlocal search
        session.exchange.ask(cures, Done)
        trial = search_without([node_id for node_id, cure in cures.items() if cure.mute])
        if not better(trial, search):
            undo = {node_id: Rewire(cure.swap, cure.reverse) for node_id, cure in cures.items()}
            session.exchange.ask(undo, Done)
            return False
        search = trial
        return True

    changes: dict[str, Rewire] = {}
    fit = {i: status for i, status in session.statuses.items() if status.condition != "dropped"}
    lively = statistics.median(status.dynamic_db for status in fit.values()) > _LIVELY_DB
    if len(fit) >= _WITNESSES and lively and (consensus(search) < _SOUND or search.laxity > _LAX):
        everyone = dict.fromkeys(fit, Rewire(swap=True))  # Someone took left for right throughout.
        changes = everyone if tried(everyone, _far_better) else {}
    made: dict[str, Rewire] = {}
    refused: list[dict[str, Rewire]] = []
    for _ in range(_TRIALS):
        remedies = _remedies(session, search.agreements, made)
        if not (cures := next((each for each in remedies if each and each not in refused), None)):
            break
        if not tried(cures, _better):
            refused.append(cures)
            continue
        made |= cures
        for node_id, cure in cures.items():
            swap = cure.swap != (node_id in changes)
            changes[node_id] = cure if cure.mute else Rewire(swap, cure.reverse)
    for node_id, change in changes.items():
        if change in _FINDINGS:
            session.mark(node_id, *_FINDINGS[change])
    muted = sum(change.mute for change in changes.values())
    poor = consensus(search) < _UNSOUND or search.laxity > _LAX * _TIGHTER
    if (search.agreements and poor) or muted > max(len(fit) * _MANY, 1):
        session.notes.append(
            "Many nodes' delays do not fit the positions found, so those may be wrong: check the "
            "microphones' coordinates and order, and which recording is whose."
        )
    return search


def consensus(search: Search) -> float:
    """From 0 to 1: how much of what the nodes hear clearly is where the positions say."""
    replies = search.agreements.values()
    shares = [r.scores[r.peaks >= _CLEAR, 0, 0] / r.peaks[r.peaks >= _CLEAR] for r in replies]
    every = np.concatenate([np.zeros(0), *shares])
    return float(np.maximum(every, 0).sum() / max(len(every), 1))


def _better(new: Search, old: Search) -> bool:
    """A lax fit flatters the consensus, so a much closer one may lose a little of it."""
    closer = new.laxity * _CLOSER < old.laxity
    return consensus(new) > consensus(old) - closer * _MARGIN / 3


def _far_better(new: Search, old: Search) -> bool:
    """Close pairs agree with almost any position, so for them it is the residuals that tell."""
    gained = consensus(new) > consensus(old) + 2 * _MARGIN or new.laxity * _TIGHTER < old.laxity
    return gained and consensus(new) > _SOUND


def _remedies(
    session: Session, replies: Mapping[str, Agreement], made: Mapping[str, Rewire]
) -> Iterator[dict[str, Rewire]]:
    """The changes worth trying after those already `made`, the likeliest first."""
    if len(replies) <= _WITNESSES:
        return
    yield {i: MUTE for i, cure in made.items() if not cure.mute and not _cured(replies[i])}
    gains = _swap_gains(session, replies)
    cures = zip(replies, _diagnose(list(replies.values()), gains), strict=True)
    suspects = {i: cure for i, cure in cures if cure and i not in made}
    if not all(cure.mute for cure in suspects.values()):
        yield suspects
    *_, (runner_up, _), (gain, node_id) = sorted(zip(gains, replies, strict=True))
    if gain >= max(_MIRRORED, runner_up + _MARGIN) and node_id not in made:
        yield {node_id: Rewire(swap=True)}
    yield suspects


def _cured(reply: Agreement) -> bool:
    """A pair with a wrong heading may fit one speaker when rewired, but not the rest."""
    weights = reply.peaks * (reply.peaks >= _CLEAR)
    return bool(weights @ reply.scores[:, 0, 0] >= _CURED * weights @ weights)


def _swap_gains(session: Session, replies: Mapping[str, Agreement]) -> Floats:
    """(node,): evidence of a swap that does not rest on the positions, which it may have bent."""
    mics_m = {node.id: node.mics_m for node in session.nodes}
    peaks = np.array([reply.peaks for reply in replies.values()])
    return swap_gains(
        np.array([reply.paths_m for reply in replies.values()]),
        np.minimum(peaks / _CERTAIN, 1) * (peaks >= _CLEAR),
        np.array([mics_m[node_id] for node_id in replies]),
        session.grid.room,
    )


def _diagnose(replies: Sequence[Agreement], gains: Floats) -> list[Rewire | None]:
    """What each node needs. It is judged only on positions that most others vouch for."""
    peaks = np.array([reply.peaks for reply in replies])
    clear = peaks >= _CLEAR
    vouches = clear & (np.array([reply.scores[:, 0, 0] for reply in replies]) >= _AGREES * peaks)
    witnesses, judges = vouches.sum(axis=0) - vouches, clear.sum(axis=0) - clear
    confirmed = witnesses >= np.maximum(_WITNESSES, _MAJORITY * judges)
    backed = clear & (witnesses >= _WITNESSES - 1)
    return list(map(_cure, replies, np.where(confirmed & clear, peaks, 0), backed, gains))


def _cure(reply: Agreement, weights: Floats, backed: Bools, swap_gain: float) -> Rewire | None:
    """`weights` is the node's best match for each position that it is judged on, else 0."""
    scores = reply.scores.reshape(len(weights), -1)
    fitting = (weights > 0) & (scores[:, 0] >= _AGREES * reply.peaks)
    weights = weights * ~fitting  # Someone straight ahead of a pair fits, swapped or not.
    if (total := weights @ weights) < _CERTAIN**2:
        return None
    shares, loose = weights @ scores / total, weights @ reply.loose / total
    second, best = np.argsort(shares, kind="stable")[-2:].tolist()
    if shares[best] >= max(_AGREES, max(shares[0] + _MARGIN, shares[second], loose) + _MARGIN):
        harmless = (scores[:, best] >= scores[:, 0] / 2)[fitting & (reply.peaks >= _CERTAIN)].all()
        cure = Rewire(swap=best >= 2, reverse=best % 2 == 1)
        # Or else the positions that the cure would spoil are ones that the node has drawn aside.
        return cure if harmless or (cure.swap and swap_gain > 0) else None
    # A node beside one speaker may hear nobody else, and the others may barely hear that one.
    follows = backed & (reply.loose >= np.maximum(_AGREES * reply.peaks, weights.max() / 3))
    return MUTE if loose < _DISAGREES and not follows.any() else None
