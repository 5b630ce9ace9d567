"""Noises are scored by place, one to one."""

import numpy as np

import dalas
from dalas_sim.truth import Account, Noise, Talker


def account(*noises):
    """Each noise is its id, its x, and when it starts."""
    own = (Noise(name, "typing", (x, 1, 1), np.array([[t, t + 1.0]])) for name, x, t in noises)
    return Account((Talker("s1", (3, 3, 1.5)),), noises=tuple(own))


def test_each_true_noise_is_found_once_or_missed():
    score = dalas.score(account(("x1", 1.1, 0)), account(("a", 1, 0), ("b", 1.4, 0)))
    assert score.to_dict()["noises"] == {"a": "x1", "b": None}
    assert score.summary()["noises_found"] == 0.5
    assert dalas.score(account(("x1", 1, 0)), account()).summary()["noises_found"] is None


def test_a_noise_outside_the_window_is_not_missed():
    truth = account(("early", 1, 0), ("late", 2, 8))
    assert [noise.id for noise in truth.during(5, 10).noises] == ["late"]
