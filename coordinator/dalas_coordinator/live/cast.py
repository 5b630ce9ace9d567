"""Says whose each track's sound is, and gives people and noises ids that last.

It is greedy data association: each stretch goes to the party under which it is likeliest.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dalas_coordinator.live.habits import Habits
from dalas_coordinator.live.party import Party, Record, needed_by
from dalas_coordinator.live.track import Track
from dalas_coordinator.scene.deaths import LEAST_PROOF, proof
from dalas_coordinator.scene.identity.likeness import same_voice
from dalas_coordinator.scene.layouts.layout import Layout
from dalas_protocol.messages.live import BEAT_FRAMES, BEAT_S
from dalas_protocol.settings import MAX_SPEAKERS

_PAUSE_BEATS = 5  # A longer silence ends a stretch,
_STRETCH_BEATS = 40  # and so does this length.
_STRANGER = -1.0  # Nats: a stranger speaks less often than each of those known,
_UNPROVEN = -2.0  # and so does whoever has no id yet.
_LOYALTY = 1.5  # A track is likelier to stay with its party.
_AT_ONCE_PER_S = 4.0  # Nobody speaks from two places at once.
_MERGE = 4.0  # By so much must two parties be likelier as one.
_MOST_UNNAMED, _MOST_NOISES = 12, 16
_BAR = 0.35  # An id needs this share of the proof that the result asks for.
_LOW_M, _LOW_SPEECH = 0.1, -4.0  # The log-odds of speech from this far below the lowest mouth.


@dataclass(frozen=True)
class Claim:
    """The speech or the noise in a track's open stretch, and whose it is for now."""

    track: Track
    party: Party
    record: Record


class Cast:
    """`merges` pairs each id that went with the one that stayed. `named` counts the people."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.parties: list[Party] = []
        self.merges: list[tuple[str, str]] = []
        self.named = self._named_noises = 0
        # Both are by the track, and by whether it is its speech or its noise.
        self._claims: dict[tuple[Track, bool], Claim] = {}
        self._usual: dict[tuple[Track, bool], Party] = {}  # Whose its sound last was.
        self._needed = 0.0

    def step(self, beat: int, tracks: Sequence[Track], sounding: Sequence[Track]) -> None:
        self._needed = _BAR * needed_by(beat * BEAT_S, self._layout)
        for track in sorted(sounding, key=lambda track: -track.proof):
            self._consider(track, beat)
        for track in tracks:
            beats = beat - track.knots[0].frame // BEAT_FRAMES if track.knots else 0
            if track.knots and (beat - track.heard >= _PAUSE_BEATS or beats >= _STRETCH_BEATS):
                self.close(track, beat)

    def claims(self) -> Iterator[Claim]:
        """Those of parties that have an id."""
        return (claim for claim in self._claims.values() if claim.party.id)

    def so_far(self) -> dict[str, Record]:
        """All that was heard of each party that has an id, with its open stretches."""
        return {p.id: record for p in self.parties if p.id and (record := self._known(p))}

    def drop(self, track: Track, beat: int) -> None:
        self.close(track, beat)
        for speaks in (True, False):
            self._usual.pop((track, speaks), None)

    def close(self, track: Track, beat: int) -> None:
        """The open stretch joins its party for good."""
        if not track.knots:
            return
        self._consider(track, beat)
        track.knots = []
        for speaks in (True, False):
            if claim := self._claims.pop((track, speaks), None):
                claim.party.record = claim.party.plus(claim.record)
                self._merge(claim.party, self.parties, _MERGE)
        claimed = {claim.party for claim in self._claims.values()}
        idle = [p for p in self.parties if not p.id and p not in claimed]
        heard_s = {party: party.record.last.stop_s for party in idle if party.record}
        latest = heapq.nlargest(_MOST_UNNAMED, heard_s, key=heard_s.__getitem__)
        self.parties = [party for party in self.parties if party not in idle or party in latest]

    def _consider(self, track: Track, beat: int) -> None:
        low = track.motion.point_m[-1] < self._layout.mouths_m[0] - _LOW_M
        for speaks, part in zip((True, False), track.stretch(beat, _LOW_SPEECH * low), strict=True):
            self._claims.pop(key := (track, speaks), None)
            if proof(part) >= LEAST_PROOF:
                record = Record.of(part, self._layout, track.witnesses)
                party = self._usual[key] = self._likeliest(record, speaks, self._usual.get(key))
                self._claims[key] = Claim(track, party, record)
                self._name(party)

    def _likeliest(self, record: Record, speaks: bool, usual: Party | None) -> Party:
        claimed = {claim.party for claim in self._claims.values()}
        odds = {
            party: self._log_odds(party, record) + _LOYALTY * (party is usual)
            for party in self.parties
            if party.speaks == speaks and (party is usual or party.record or party in claimed)
        }
        best = max(odds, key=odds.__getitem__, default=None)
        if best is None or odds[best] < 0:
            self.parties.append(best := Party(speaks))
        return best

    def _log_odds(self, party: Party, record: Record) -> float:
        """That the last visit of a record, with its voice, is this party's and not a stranger's."""
        if (known := self._known(party)) is None:  # It is the stranger whom this track brought.
            return 0.0 if party.id else -_LOYALTY + 1e-9
        odds = known.habits.log_likelihood(record.last) - Habits().log_likelihood(record.last)
        odds += _UNPROVEN * (not party.id) - _STRANGER
        if not party.speaks:
            return odds
        odds -= _AT_ONCE_PER_S * known.habits.at_once_s(record.habits)
        return odds + same_voice(known.voice, record.voice)

    def _known(self, party: Party) -> Record | None:
        """With its open stretches."""
        record = party.record
        for claim in self._claims.values():
            if claim.party is party:
                record = record + claim.record if record else claim.record
        return record

    def _name(self, party: Party) -> None:
        """Give it an id, if it has now proved itself."""
        if party.id or (record := self._known(party)) is None:
            return
        kin = [each for each in self.parties if each.id and each.speaks == party.speaks]
        if party.speaks and record.standing >= self._needed:
            self.named += 1
            party.id = f"s{self.named}"
            if len(kin) >= MAX_SPEAKERS:
                self._make_room(kin)
        elif not party.speaks and record.is_noise(self._needed) and len(kin) < _MOST_NOISES:
            self._named_noises += 1
            party.id = f"x{self._named_noises}"

    def _make_room(self, people: Sequence[Party]) -> None:
        """Whoever has the least proof is joined to the likeliest of the others."""
        standings = {party: party.record.standing for party in people if party.record}
        if standings:
            self._merge(min(standings, key=standings.__getitem__), people, -math.inf)

    def _merge(self, party: Party, others: Sequence[Party], least: float) -> None:
        """Two parties are one if all that is now known of the one is likely enough the other's."""
        assert party.record
        odds = {
            other: self._log_odds(other, party.record)
            for other in others
            if other is not party and other.speaks == party.speaks and other.record
        }
        other = max(odds, key=odds.__getitem__, default=None)
        if other is None or odds[other] < least:
            return
        kept, gone = sorted([party, other], key=lambda each: int(each.id[1:] or 1 << 30))
        assert gone.record
        kept.record = kept.plus(gone.record)
        self.parties.remove(gone)
        if gone.id and gone.speaks:
            self.merges.append((gone.id, kept.id))
        self._usual = {key: kept if each is gone else each for key, each in self._usual.items()}
        self._claims = {
            key: replace(claim, party=kept) if claim.party is gone else claim
            for key, claim in self._claims.items()
        }
