"""Self-calibration from made-up signatures: what fixes a map, and what does not."""

import numpy as np
import pytest

from dalas_coordinator.scene.calibration import bundle
from dalas_coordinator.scene.calibration.self_calibration import surveyed
from dalas_coordinator.scene.layouts.free_layout import FreeLayout
from dalas_coordinator.scene.layouts.room_layout import turned
from dalas_coordinator.scene.source import Source
from dalas_protocol.geometry import ArrayGeometry, Room, distances_m
from dalas_protocol.network import Network, NodeSpec
from dalas_protocol.network_file import load_network, network_toml

SQUARE = 0.032 * np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]])
PAIR, MONO = np.array([[-0.08, 0, 0], [0.08, 0, 0]]), np.zeros((1, 3))
PLACES_M = np.array(
    [[x, y, 0.8] for x, y in [(2, 2.2), (3.1, 1.7), (4.1, 2.3), (2.5, 1.6), (3.6, 2.4), (2.8, 2.4)]]
)
HEADINGS = np.array([0.4, -2.0, 2.7, 1.2, -0.7, 0.0])
SEATS_M = np.array(
    [[x, y, 1.3] for x, y in [(2.2, 1.1), (3.8, 2.9), (1.3, 2), (4.7, 2), (3.7, 1.1), (2.6, 2.9)]]
)


@pytest.fixture(autouse=True)
def all_is_speech(monkeypatch):
    monkeypatch.setattr(bundle, "speech_score", lambda _: 5.0)


def true_mics(shape, count):
    return turned(shape, HEADINGS[:count, None]) + PLACES_M[:count, None]


def survey(shape, count, told, *, seats=6, bridged=True, false=0, room=None):
    """Each seat is heard four times, with sway, errors and unknown clocks. `told` makes a node."""
    rng, mics_m = np.random.default_rng(1), true_mics(shape, count)
    nodes = [NodeSpec(f"n{n}", **told(n, mics_m[n])) for n in range(count)]
    arrays = {node.id: ArrayGeometry.of(node.shape_m) for node in nodes}
    ids = list(arrays)
    layout = FreeLayout(arrays, {i: ids[max(n - 2, 0) : n] * bridged for n, i in enumerate(ids)})
    points_m = np.repeat(SEATS_M[:seats], 4, axis=0) + rng.normal(0, 0.05, (4 * seats, 3))
    arrivals_m = distances_m(points_m, mics_m.reshape(-1, 3))
    arrivals_m += np.repeat(rng.normal(0, 0.3, count), len(shape))
    arrivals_m += rng.normal(0, 0.001, arrivals_m.shape)
    # A false source has each device's share of another true one.
    for row, device in np.ndindex(false, count):
        own = slice(device * len(shape), (device + 1) * len(shape))
        arrivals_m[row * 4, own] = arrivals_m[rng.integers(len(arrivals_m)), own]
    sources, lead = [], np.full(100, 3.0)
    for number, point_m in enumerate(layout.points_m(arrivals_m)[:, None]):
        tdoas_m = np.diff(arrivals_m[number, layout.ends]).T
        signature = point_m, tdoas_m, np.full_like(tdoas_m, 1e-6)
        sources.append(Source(number, np.zeros(1), *signature, range(100), lead / 9, lead, lead))
    network = Network(room, nodes)
    return network, surveyed(network, arrays, layout, sources)


def shapes(shape):
    return lambda *_: {"shape": shape}


def map_error_m(found_m, true_m):
    """After the best shift and turn. Scale and handedness must be right."""
    a, b = ((x - x.mean(axis=0)) @ [1, 1j, 0] for x in (found_m, true_m))
    return np.sqrt(np.mean(np.abs(a * np.exp(1j * np.angle(np.vdot(a, b))) - b) ** 2))


@pytest.mark.parametrize("false", [0, 5])
def test_shapes_alone_give_a_map_in_metres_despite_false_sources(false):
    network, found = survey(SQUARE, 3, shapes(SQUARE), false=false)
    mics_m = found.network(network, ["n0", "n1", "n2"]).mics_m
    error_m = map_error_m(mics_m.reshape(-1, 3), true_mics(SQUARE, 3).reshape(-1, 3))
    assert found.map.fixed
    assert found.map.located.all()
    assert error_m < min(0.04, 2 * found.map.shape_error_m)
    assert np.median(found.map.points_m[:, 2] - mics_m[..., 2].mean()) == pytest.approx(
        0.5, abs=0.1
    )


@pytest.mark.parametrize(
    ("shape", "count", "options"),
    [
        (SQUARE, 3, {"seats": 1}),
        (SQUARE, 3, {"bridged": False}),
        (MONO, 6, {}),
        (PAIR, 4, {}),
    ],
    ids=["one speaker", "no scale", "phones have a mirror image", "so have pairs"],
)
def test_a_map_that_the_sound_does_not_fix_is_not_called_fixed(shape, count, options):
    _, found = survey(shape, count, shapes(shape), **options)
    assert found is None or not found.map.fixed


def test_rough_places_give_bearings_a_scale_and_a_frame():
    def told(n, _):
        return {"shape": SQUARE, "near_m": PLACES_M[n] + [0.1 * (-1) ** n, 0.1, 0]}

    _, found = survey(SQUARE, 5, told, bridged=False)
    assert found.map.fixed
    assert np.linalg.norm(found.map.poses[:, :3] - PLACES_M[:5], axis=1).max() < 0.2
    assert np.abs(bundle.wrapped(found.map.poses[:, 3] - HEADINGS[:5])).max() < 0.1


def test_taped_phones_with_unknown_clocks_place_the_people():
    _, found = survey(MONO, 6, lambda _, mics_m: {"mics_m": mics_m})
    assert found.map.fixed
    assert distances_m(found.map.points_m, SEATS_M).min(axis=1).mean() < 0.15
    assert not found.misplaced()


def test_a_taped_array_among_others_that_is_turned_is_found_out():
    def told(n, mics_m):
        return {"mics_m": turned(mics_m - PLACES_M[n], np.array(0.7 * (n == 1))) + PLACES_M[n]}

    misplaced = survey(SQUARE, 4, told)[1].misplaced(2.5)
    assert list(misplaced) == ["n1"]
    np.testing.assert_allclose(misplaced["n1"], [0, 0, 0, -0.7], atol=0.05)


def test_the_calibrated_network_keeps_its_room_and_survives_its_file(tmp_path):
    room = Room((4.0, 7.0, 2.6), (1.1, 1.5))
    network, found = survey(
        SQUARE, 3, lambda n, _: {"shape": SQUARE, "address": f"tcp://host:{n + 1}"}, room=room
    )
    calibrated = found.network(network, ["n0", "n1", "n2"])
    (tmp_path / "next.toml").write_text(network_toml(calibrated, tmp_path))
    again = load_network(tmp_path / "next.toml")
    assert (again.measured, again.room, again.nodes[2].address) == (True, room, "tcp://host:3")
    np.testing.assert_allclose(again.mics_m, calibrated.mics_m, atol=1e-5)
    np.testing.assert_allclose(again.mics_m.mean(axis=(0, 1))[:2], [2, 3.5], atol=1e-5)
