"""Corrects a result: names, merges and drops speakers. Everything else about them follows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dalas_coordinator.matching import RADIUS_M
from dalas_coordinator.names import checked_name, name_key
from dalas_coordinator.output.result_files import UNASSIGNED_NAME
from dalas_coordinator.remixing import Muted, mixed, voice_spans
from dalas_coordinator.results import Result, Speaker, Turns
from dalas_coordinator.scene.turns import seconds, united, within
from dalas_dsp.arrays import Floats
from dalas_dsp.errors import InputError

_LINGER_S = 1.0  # A soft start or an echo may lie this far outside a turn.
_PATH_STEP_S = 0.25


def edited(
    result: Result,
    names: Sequence[tuple[str, str | None]],
    merges: Iterable[Sequence[str]],
    drops: Iterable[str],
) -> Result:
    """Speakers are called by id or by name. A merged speaker has the id of the first listed."""
    roster = _Roster(result.speakers, names)
    heads = roster.heads(merges)
    dropped = {roster.find(each) for each in drops}
    groups: dict[str, list[Speaker]] = {s.id: [] for s in result.speakers if heads[s.id] == s.id}
    for speaker in result.speakers:
        groups[heads[speaker.id]].append(speaker)
    for speaker_id in sorted(dropped):
        if len(groups.pop(speaker_id, [])) != 1 or speaker_id in roster.new_names:
            done = "named" if speaker_id in roster.new_names else "merged"
            raise InputError(f"{speaker_id} cannot be both {done} and dropped")
    called = {head: roster.name_of(group) for head, group in groups.items()}
    _refuse_namesakes(called)

    start_s, notes = result.span_s[0], list(result.notes)
    speakers = [replace(_merged(g, start_s), id=h, name=called[h]) for h, g in groups.items()]
    notes += [f"{old} was merged into {new}." for old, new in heads.items() if old != new]
    lines = result.transcript and tuple(
        replace(line, speaker=heads[line.speaker])
        for line in result.transcript
        if line.speaker not in dropped
    )
    changed = replace(result, speakers=tuple(speakers), transcript=lines, notes=tuple(notes))
    gone = [speaker for speaker in result.speakers if speaker.id in dropped]
    return _without_sound_of(gone, changed) if gone else changed


class _Roster:
    """Finds speakers by their ids, their names, or else the names that they are being given."""

    def __init__(
        self, speakers: Sequence[Speaker], names: Sequence[tuple[str, str | None]]
    ) -> None:
        self._speakers = speakers
        self._ids = {name_key(s.name): s.id for s in speakers if s.name} | {
            s.id: s.id for s in speakers
        }
        self.new_names: dict[str, str | None] = {}
        for who, text in names:
            speaker_id, name = self.find(who), checked_name(text)
            if (other := self.new_names.setdefault(speaker_id, name)) != name:
                raise InputError(f"{speaker_id} cannot be named both {other!r} and {name!r}")
        self._ids = {name_key(name): i for i, name in self.new_names.items() if name} | self._ids

    def find(self, who: str) -> str:
        if (speaker_id := self._ids.get(name_key(str(who)))) is None:
            known = ", ".join(s.id + f" ({s.name})" * bool(s.name) for s in self._speakers)
            raise InputError(f"unknown speaker {who!r}; this result has {known or 'none'}")
        return speaker_id

    def heads(self, merges: Iterable[Sequence[str]]) -> dict[str, str]:
        """For each id, the one that it becomes. Merges that share a speaker are one merge."""
        heads = {speaker.id: speaker.id for speaker in self._speakers}
        for merge in merges:
            ids = [self.find(who) for who in merge]
            if len(set(ids)) < 2:
                raise InputError(f"a merge needs two different speakers, not {','.join(merge)!r}")
            joined = [heads[speaker_id] for speaker_id in ids]
            heads = {own: joined[0] if head in joined else head for own, head in heads.items()}
        return heads

    def name_of(self, group: Sequence[Speaker]) -> str | None:
        given = {self.new_names[s.id] for s in group if s.id in self.new_names}
        names = given or {speaker.name for speaker in group if speaker.name}
        if len(names) > 1:
            raise InputError(
                f"{' and '.join(s.id for s in group)} are merged, but named "
                f"{' and '.join(sorted(map(repr, names)))}; give one name for them"
            )
        return next(iter(names), None)


def _refuse_namesakes(names: dict[str, str | None]) -> None:
    owners: dict[str, str] = {}
    for speaker_id, name in names.items():
        if name and (other := owners.setdefault(name_key(name), speaker_id)) != speaker_id:
            raise InputError(
                f"{other} and {speaker_id} would both be named {name!r}; merge them if they are "
                "one person"
            )


def _merged(group: Sequence[Speaker], start_s: float) -> Speaker:
    """The place and the best node are those of the one who spoke most."""
    if len(group) == 1:
        return group[0]
    group = sorted(group, key=lambda speaker: -seconds(speaker.turns_s))
    main, heard = group[0], [(s.voice, s.turns_s) for s in group if s.voice is not None]
    voice = None
    if heard:
        voice = mixed([v for v, _ in heard], [voice_spans(own, start_s) for _, own in heard])
    turns_s: Turns = ()
    paths = []
    for speaker in group:  # Nobody is in two places at once.
        rows = _path(speaker)
        paths.append(rows[~within(turns_s, rows[:, 0])])
        turns_s = united([*turns_s, *speaker.turns_s], pause_s=1e-3)
    path = np.concatenate(paths)
    places = [speaker.position for speaker in group if speaker.position]
    moves = any(s.moves for s in group) or any(math.dist(places[0], p) > RADIUS_M for p in places)
    path = path[np.argsort(path[:, 0], kind="stable")]
    return replace(main, turns_s=united(turns_s), voice=voice, path=path, moves=moves)


def _path(speaker: Speaker) -> Floats:
    """Release 0.1.0 and the paper's method give only a position, which then holds for each turn."""
    if len(speaker.path) or speaker.position is None:
        return speaker.path
    times_s = [time_s for turn in speaker.turns_s for time_s in np.arange(*turn, _PATH_STEP_S)]
    return np.reshape([(time_s, *speaker.position) for time_s in times_s], (-1, 4))


def _without_sound_of(gone: Sequence[Speaker], result: Result) -> Result:
    """Turns may miss some of a person's speech, so sounds that could hold anyone go altogether."""
    start_s, theirs_s = result.span_s[0], united((t for s in gone for t in s.turns_s), 1e-3)
    muted = voice_spans(theirs_s, start_s, _LINGER_S)
    speakers = tuple(
        replace(s, voice=s.voice and Muted(s.voice, muted, voice_spans(s.turns_s, start_s)))
        for s in result.speakers
    )
    note = f"Dropped: {', '.join(speaker.id for speaker in gone)}."
    if result.unprocessed or result.unassigned.voice:
        note += " Unprocessed and unassigned sound is left out, since it may hold their speech."
    others_s = united((turn for s in speakers if s.voice for turn in s.turns_s), 1e-3)
    both_s = seconds(others_s) + seconds(theirs_s) - seconds(united(others_s + theirs_s, 1e-3))
    if both_s >= 0.05:
        note += (
            f" For {both_s:.1f} s they spoke during others' turns, and may be heard behind them."
        )
    return replace(
        result,
        speakers=speakers,
        unprocessed=None,
        unassigned=replace(result.unassigned, voice=None),
        notes=(*(each for each in result.notes if UNASSIGNED_NAME not in each), note),
    )
