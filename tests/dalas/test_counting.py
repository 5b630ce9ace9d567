"""The default preset's count, positions and turns, through the whole ring."""

from dataclasses import replace

import numpy as np
import pytest

import dalas
from tests.support.talk import SEATS, errors_m, locate, playing, recordings, room, statuses

RATE = 16_000


def alone(position, seed=0):
    return room(speakers=1, at=(position,), seed=seed, snr_db=60)


def with_noise(audio):
    return audio + np.random.default_rng(0).normal(0, audio.std() * 0.03, audio.shape)


def test_two_speakers_are_found_off_the_grid_within_their_uncertainty():
    result = locate(room().network)
    assert errors_m(result, SEATS).max() < 0.03
    for speaker, error_m in zip(result.speakers, errors_m(result, SEATS), strict=True):
        assert error_m < 3 * speaker.uncertainty_m < 0.25
        assert not speaker.ambiguous
    assert not statuses(result)
    assert not result.notes


def test_four_speakers_in_a_reverberant_room():
    crowd = room(nodes=12, speakers=4, at=(), sabine_t60=0.45, room=(6, 6, 3))
    assert errors_m(locate(crowd.network), crowd.truth.positions_m).max() < 0.08


def test_a_speaker_on_the_corner_of_four_cells_is_one_speaker():
    assert errors_m(locate(alone((2.0, 3.0, 1.5)).network), [(2.0, 3.0)]).max() < 0.03


def test_two_speakers_on_one_bearing_from_a_node():
    x, y, _ = np.mean(room().network.nodes[0].mics_m, axis=0).tolist()
    seats = (x, y + 1, 1.5), (x, y + 3, 1.5)
    assert errors_m(locate(room(at=seats).network), seats).max() < 0.05


def test_height_is_found_within_a_range():
    seats = (1.3, 1.5, 1.15), (3.6, 3.5, 1.7)
    result = locate(
        room(at=seats, speaker_height=(1.0, 1.9), mic_height=2.3, sabine_t60=0.15).network
    )
    np.testing.assert_allclose([speaker.position for speaker in result.speakers], seats, atol=0.08)


@pytest.mark.parametrize("noise", [{}, {"hum_db": 10}, {"fan_db": 0}], ids=str)
def test_noise_is_nobody(noise):
    result = locate(room(speakers=0, at=(), duration_s=8.0, **noise).network)
    assert (result.speakers, result.notes, statuses(result)) == ((), (), {})


def test_a_fan_that_starts_and_stops_is_nobody():
    network = room(speakers=0, at=(), duration_s=8.0, fan_db=0).network
    audio = recordings(network)
    audio[..., : 2 * RATE] = audio[..., 6 * RATE :] = 0
    assert not locate(playing(network, with_noise(audio))).speakers


def test_a_fan_beside_a_talker_is_not_listed():
    result = locate(room(speakers=1, at=SEATS[:1], fan_db=-5).network)
    assert errors_m(result, SEATS[:1]).max() < 0.1


def test_a_knock_is_nobody():
    network = room().network
    audio = np.zeros((8, 2, 3 * RATE))
    knock = np.random.default_rng(1).normal(size=600) * np.exp(-np.arange(600) / 150)
    for node, channels in zip(network.nodes, audio, strict=True):
        for mic, channel in zip(node.mics_m, channels, strict=True):
            delay = round(np.linalg.norm(np.subtract(mic, SEATS[0])) / 343 * RATE)
            channel[RATE + delay :][:600] = knock
    assert not locate(playing(network, with_noise(audio))).speakers


@pytest.mark.parametrize("shift_m", [0, 0.1, 0.25])
def test_someone_who_pauses_and_shifts_keeps_one_label(shift_m):
    first, other = alone(SEATS[0]), recordings(alone(SEATS[1], seed=1).network)
    again = recordings(alone((SEATS[0][0] + shift_m, *SEATS[0][1:]), seed=2).network)
    parts = [recordings(first.network), np.zeros_like(other), other, again]
    result = locate(playing(first.network, with_noise(np.concatenate(parts, axis=-1))))
    assert errors_m(result, SEATS).max() < shift_m + 0.03
    seconds = np.arange(0, 16, 0.01)
    for speaker, quarters in zip(result.speakers, ([0, 3], [2]), strict=True):
        speaks = np.any([(a <= seconds) & (seconds < b) for a, b in speaker.turns_s], axis=0)
        shares = speaks.reshape(4, -1).mean(axis=1)
        assert shares[quarters].min() > 0.7
        assert np.delete(shares, quarters).max() < 0.12


def test_two_seconds_in_two_minutes_are_a_speaker():
    main = alone(SEATS[0])
    audio = np.tile(recordings(main.network), 30)
    audio[..., 70 * RATE : 72 * RATE] = recordings(alone(SEATS[1], seed=1).network)[..., : 2 * RATE]
    result = locate(playing(main.network, audio))
    assert errors_m(result, SEATS).max() < 0.03
    assert 69.5 < result.speakers[1].turns_s[0][0] < result.speakers[1].turns_s[-1][1] < 72.6


def test_who_spoke_when_in_a_conversation():
    meeting = room(speakers=3, turns=True, duration_s=25.0)
    result = locate(meeting.network)
    assert dalas.score(result, meeting).der < 0.1
    for speaker in result.speakers:
        assert (np.diff(np.ravel(speaker.turns_s))[1::2] >= 0.5).all()


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_a_given_count_is_obeyed_and_real_speakers_come_first(count):
    result = locate(room().network, speakers=count)
    assert len(result.speakers) == count
    real = [
        s
        for s in result.speakers
        if min(np.hypot(*np.subtract(s.position, p)[:2]) for p in SEATS) < 0.03
    ]
    assert len(real) == min(count, 2)
    assert any("guesses" in note for note in result.notes) == (count > 2)


@pytest.mark.parametrize("kept", [[0], [0, 1]], ids=["one node", "pairs on one line"])
def test_a_geometry_that_cannot_fix_a_position_says_so(kept):
    network = alone(SEATS[0]).network
    (speaker,) = locate(replace(network, nodes=tuple(network.nodes[i] for i in kept))).speakers
    assert speaker.ambiguous
    assert speaker.uncertainty_m > 0.5 or len(kept) > 1


def test_three_nodes_fix_a_position():
    result = locate(room(nodes=3, duration_s=6.0).network)
    assert errors_m(result, SEATS).max() < 0.3


def test_closer_pairs_report_their_coarser_resolution():
    uncertainties_m = []
    for spacing, limit_m in (0.02, 0.5), (0.06, 0.3), (0.15, 0.12), (1.0, 0.03):
        result = locate(room(spacing=spacing, duration_s=6.0).network)
        assert errors_m(result, SEATS).max() < limit_m
        uncertainties_m.append(np.mean([speaker.uncertainty_m for speaker in result.speakers]))
    assert uncertainties_m == sorted(uncertainties_m, reverse=True)


def test_a_careless_layout_costs_accuracy_and_says_so():
    result = locate(room(nodes=12, sabine_t60=0.5, layout_error=0.02, heading_error_deg=5).network)
    for speaker, error_m in zip(result.speakers, errors_m(result, SEATS), strict=True):
        assert error_m < min(0.35, 3.5 * speaker.uncertainty_m)


def test_microphones_whose_phases_and_gains_differ():
    network = room(spacing=0.15, duration_s=6.0).network
    rng, spectra = np.random.default_rng(2), np.fft.rfft(recordings(network))
    tilt = np.linspace(-1, 1, spectra.shape[-1])
    errors = np.exp(rng.normal(0, 0.2, (8, 2, 1)) + 1j * rng.normal(0, 0.1, (8, 2, 1)) * tilt)
    assert errors_m(locate(playing(network, np.fft.irfft(spectra * errors))), SEATS).max() < 0.2


def test_a_hall_of_twenty_metres():
    hall = room(room=(20, 20, 4), nodes=16, sabine_t60=0.3, at=((5.2, 6.3, 1.5), (14.1, 12.7, 1.5)))
    result = locate(hall.network)
    assert errors_m(result, hall.truth.positions_m).max() < 0.2
    assert not statuses(result)


@pytest.mark.soak
def test_the_largest_network():
    result = locate(room(nodes=256, room=(12, 12, 3)).network)
    assert errors_m(result, SEATS).max() < 0.05
