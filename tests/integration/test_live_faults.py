"""Streams under seeded schedules of joins, losses, freezes, restarts and bad links."""

import random

import numpy as np
import pytest

import dalas
from dalas_protocol.in_process import Medium
from dalas_protocol.post import LEAD_S
from tests.support.streams import listen, talk

FAULTS_END_S, END_S = 4.0, 6.5


class Schedule(Medium):
    """A node that is away loses its frames. One that is frozen gets them all when it thaws."""

    def __init__(self, rng, away_s, frozen_s):
        self.rng, self.away_s, self.frozen_s = rng, away_s, frozen_s
        self.loss, self.jitter_s = rng.choice([0, 0.02, 0.1, 0.3]), rng.choice([0, 0.005, 0.05, 1])

    def arrivals_s(self, sender, receiver, size, now_s):
        start_s, stop_s = self.frozen_s.get(receiver, (0, 0))
        if start_s <= now_s - LEAD_S < stop_s:
            return [LEAD_S + stop_s]
        if now_s - LEAD_S > FAULTS_END_S:
            return [now_s]
        copies = self.rng.choices([0, 1, 2], [self.loss, 1, self.loss])[0]
        return [now_s + self.jitter_s * self.rng.random() ** 4 for _ in range(copies)]

    def alive(self, node_id, now_s):
        spans_s = (each.get(node_id, (0, 0)) for each in (self.away_s, self.frozen_s))
        return not any(start_s <= now_s - LEAD_S < stop_s for start_s, stop_s in spans_s)


def span_s(rng):
    return tuple(sorted(rng.uniform(-1, FAULTS_END_S) for _ in range(2)))


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 1012), marks=pytest.mark.soak)], ids=["few", "many"]
)
def test_any_schedule_ends_with_everyone_back_and_no_false_speaker(seeds):
    ids, found = [node.id for node in talk().network.nodes], []
    seats_m, failures = talk().truth.positions_m[:, :2], {}
    for seed in seeds:
        rng = random.Random(seed)
        away_s, frozen_s, cards, restarts = {}, {}, {}, []
        lost = rng.choice([None, *ids])
        for node_id in ids:
            match (
                "lost"
                if node_id == lost
                else rng.choice(["joins", "freezes", "restarts", "card", ""])
            ):
                case "lost":
                    away_s[node_id] = span_s(rng)[0], np.inf
                case "joins":
                    away_s[node_id] = -np.inf, span_s(rng)[1]
                case "freezes":
                    frozen_s[node_id] = span_s(rng)
                case "restarts":
                    away_s[node_id] = span_s(rng)
                    restarts.append((away_s[node_id][0], node_id))
                case "card":
                    fault = rng.choice(["overruns_s", "unplugged_s"])
                    cards[node_id] = {fault: [span_s(rng)], "drift_ppm": rng.uniform(-200, 200)}
        medium = Schedule(rng, away_s, frozen_s)
        heard = listen(talk().network, END_S, cards, medium, restarts=restarts)

        times_s = [frame.t_s for frame in heard.of(dalas.Frame)]
        assert np.diff(times_s).max() < 0.25 < END_S - 0.25 < times_s[-1], seed
        states = {node.id: node.state for node in heard.of(dalas.Health)[-1].nodes}
        assert states == {i: "absent" if i == lost else "listening" for i in ids}, (seed, states)
        places_m = np.reshape([s.position[:2] for s in heard.result.speakers], (-1, 1, 2))
        gaps_m = np.linalg.norm(places_m - seats_m, axis=-1)
        if (gaps_m.min(axis=1) > 0.5).any() or len(set(gaps_m.argmin(axis=1))) < len(gaps_m):
            failures[seed] = places_m.round(2).tolist()
        found.append(len(gaps_m))
    assert not failures, str(failures)
    assert np.mean(np.array(found) >= 1) > 0.9
