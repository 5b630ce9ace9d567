"""Self-calibration and corrected layouts, from simulated sound."""

from dataclasses import replace

import numpy as np
import pytest

import dalas
from dalas_coordinator.scene.layouts.room_layout import turned
from tests.support.rounds import scene
from tests.support.talk import errors_m, locate, room, statuses

SEATS = ((1.2, 1.4, 1.5), (3.7, 3.4, 1.5), (3.6, 1.3, 1.5), (1.4, 3.6, 1.5), (2.5, 2.4, 1.5))


def test_shapes_alone_give_a_map_that_serves_as_the_next_layout():
    made = scene(
        scene="meeting", nodes=3, mics=4, spacing=0.1, told="shapes", speakers=4, duration_s=14.0
    )
    result = locate(made.network)
    assert dalas.score(result, made.truth).map_error_cm < 15
    assert result.psi.shape == result.grid.shape
    again = locate(result.calibrated)
    assert (again.calibrated, statuses(again)) == (None, {})
    main = sorted(result.speakers, key=lambda speaker: -np.diff(speaker.turns_s).sum())[:3]
    found_m = np.array([speaker.position for speaker in again.speakers])
    for speaker in main:
        assert np.linalg.norm((found_m - speaker.position)[:, :2], axis=1).min() < 0.2


def test_a_misplaced_node_is_named_with_its_correction():
    network = room(at=SEATS, turns=True, duration_s=10.0).network
    nodes, true_m = list(network.nodes), network.mics_m[1]
    centre_m = true_m.mean(axis=0)
    told_m = turned(true_m - centre_m, np.radians(-40)) + centre_m - [0.6, 0, 0]
    nodes[1] = replace(nodes[1], mics_m=told_m)
    result = locate(replace(network, nodes=tuple(nodes)))
    assert statuses(result) == {1: "corrected"}
    assert "m further along x and to be turned" in result.nodes[1].reason
    assert "° anticlockwise" in result.nodes[1].reason
    misses_m = np.linalg.norm(result.calibrated.mics_m - network.mics_m, axis=2).max(axis=1)
    assert misses_m[1] < 0.3
    assert not np.delete(misses_m, 1).any()
    assert errors_m(result, [each.position for each in locate(network).speakers]).max() < 0.1


@pytest.mark.soak
def test_a_rough_layout_is_corrected_throughout():
    options = {"scene": "meeting", "nodes": 3, "mics": 4, "spacing": 0.1, "speakers": 4}
    made = scene(**options, told="rough", duration_s=30.0)
    result = dalas.run(made.network, separation="cooperative")
    assert result.calibrated is not None
    assert dalas.score(result, made.truth).map_error_cm < 15
