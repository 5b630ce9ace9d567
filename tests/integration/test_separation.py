"""Voices from whole rounds, scored against the dry speech."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import linalg, signal

import dalas
from dalas_coordinator import rounds
from dalas_dsp.source_mixture import SourceMixture
from dalas_protocol.messages.estimator import Wiring
from tests.support.rounds import altered, scene

RATE = 16_000
ROOM = {"nodes": 6, "speakers": 2, "room": (5, 4, 3), "sabine_t60": 0.3, "snr_db": 25, "seed": 3}


def sdr_db(dry, sound):
    """What 512 taps on the dry speech explain of a sound, and when that copy of it comes."""
    correlation = signal.correlate(sound.astype(float), dry)
    lag = int(np.abs(correlation).argmax())
    cross = correlation[lag - 64 : lag + 448]
    own = signal.correlate(dry.astype(float), dry)[len(dry) - 1 :][:512]
    explained = cross @ linalg.solve_toeplitz(own + 1e-6 * own[0] * (np.arange(512) == 0), cross)
    return 10 * np.log10(explained / (sound @ sound - explained)), (lag - len(dry) + 1) / RATE


def found(room, result):
    """Each true speaker, with the nearest one found."""
    positions = np.array([speaker.position for speaker in result.speakers])
    for truth in room.truth.speakers:
        yield truth, result.speakers[np.linalg.norm(positions - truth.position, axis=1).argmin()]


def mono(sound):
    return sound.read()[0] if hasattr(sound, "read") else np.ravel(sound)


def gains_db(room, result):
    return np.array(
        [
            sdr_db(mono(truth.audio), speaker.audio)[0]
            - sdr_db(mono(truth.audio), mono(truth.microphone))[0]
            for truth, speaker in found(room, result)
        ]
    )


@cache
def ordinary(separation, post_filter=True):
    return dalas.run(scene(**ROOM).network, separation=separation, post_filter=post_filter)


def test_local_beats_the_nearest_microphone_and_cooperative_beats_local():
    local, cooperative = (gains_db(scene(**ROOM), ordinary(s)) for s in ("local", "cooperative"))
    assert local.min() > 3
    assert (cooperative - local).min() > 1


def test_the_linear_output_still_beats_the_nearest_microphone():
    linear = gains_db(scene(**ROOM), ordinary("local", post_filter=False))
    assert 2 < linear.mean() < gains_db(scene(**ROOM), ordinary("local")).mean()


def test_voices_are_full_length_within_full_scale_and_timed_at_the_mouth():
    for truth, speaker in found(scene(**ROOM), ordinary("cooperative")):
        assert len(speaker.audio) == 4 * RATE
        assert np.abs(speaker.audio).max() == pytest.approx(0.9)
        assert abs(sdr_db(mono(truth.audio), speaker.audio)[1]) < 0.004


def test_only_cooperative_separation_lends_audio_and_it_is_counted():
    local, cooperative = ordinary("local").traffic, ordinary("cooperative").traffic
    assert not {"Loan", "Unprocessed"} & {flow.kind for flow in local.flows}
    lent = sum(flow.bytes for flow in cooperative.flows if flow.kind in ("Loan", "Unprocessed"))
    assert cooperative.audio_bytes - local.audio_bytes == pytest.approx(lent, rel=0.05)
    assert lent > 5 * local.audio_bytes


def test_one_plain_microphone_comes_with_cooperative_voices_only():
    assert ordinary("local").unprocessed is None
    plain, first = mono(ordinary("cooperative").unprocessed), scene(**ROOM).network.nodes[0].audio
    assert np.corrcoef(plain, mono(first))[0, 1] > 0.999


def test_cooperative_beats_local_where_clocks_differ():
    room = scene(**ROOM, offset_s=0.3, drift_ppm=60, rates_hz=(16_000, 44_100))
    local, cooperative = (
        gains_db(room, dalas.run(room.network, separation=s)) for s in ("local", "cooperative")
    )
    assert (cooperative - local).min() > 0


@pytest.mark.parametrize("spacing", [0.02, 1.0])
def test_the_narrowest_and_widest_pairs_separate(spacing):
    room = scene(**ROOM, spacing=spacing)
    assert gains_db(room, dalas.run(room.network, speakers=2)).mean() > 2


def test_wide_devices_lend_two_microphones_and_separate_better_than_pairs():
    room = scene(**ROOM | {"nodes": 4}, mics=(16, 4), spacing=0.2)
    local, cooperative = (dalas.run(room.network, separation=s) for s in ("local", "cooperative"))
    assert gains_db(room, local).min() > 6
    assert (gains_db(room, cooperative) - gains_db(room, local)).min() > -1
    lent = sum(flow.bytes for flow in cooperative.traffic.flows if flow.kind == "Loan")
    assert lent < 2 * 6 * 2 * 4.5 * RATE  # Speakers, channels, bytes and seconds.


def test_the_number_of_helpers_can_be_set():
    result = dalas.run(scene(**ROOM).network, separation="cooperative", helpers=1, speakers=1)
    loans = {(flow.sender, flow.receiver) for flow in result.traffic.flows if flow.kind == "Loan"}
    assert len(loans) == len({receiver for _, receiver in loans}) > 0


def test_a_long_conversation_is_clean_across_passages_and_a_recorder_that_stops():
    room = scene(**ROOM, turns=True, duration_s=40)
    result = dalas.run(room.network)
    assert gains_db(room, result).min() > 8

    truth, speaker = next(found(room, result))
    index = [node.id for node in room.network.nodes].index(speaker.node)
    network = altered(room.network, index, lambda samples: samples[:, : 10 * RATE])
    stopped = dalas.run(
        network, best_node=lambda _, nodes: min(nodes, key=lambda n: n.id != speaker.node)
    )
    voice = next(found(room, stopped))[1].audio
    assert sdr_db(mono(truth.audio)[12 * RATE :], voice[12 * RATE :])[0] > 5


def with_census(monkeypatch, change, network, **options):
    """A round in which separation gets `change(census)` in place of what was found."""
    take_census = rounds.take_census
    monkeypatch.setattr(rounds, "take_census", lambda *given: change(take_census(*given)))
    return dalas.run(network, **options)


def levels_db(sound, size=RATE // 2):
    return 10 * np.log10(
        (sound[: len(sound) // size * size].reshape(-1, size) ** 2).mean(1) + 1e-12
    )


def test_the_hidden_variables_start_the_masks(monkeypatch):
    room, owned = scene(**ROOM), SourceMixture.owned

    def muddle(census):
        monkeypatch.setattr(SourceMixture, "owned", lambda mixture: owned(mixture)[::-1])
        return census

    usual = gains_db(room, ordinary("local"))
    assert (
        gains_db(room, with_census(monkeypatch, muddle, room.network)).mean() < usual.mean() - 0.4
    )


def test_a_walker_has_one_voice_at_one_level_from_nodes_of_any_gain():
    room = scene(**ROOM | {"speakers": 1, "walkers": 1, "duration_s": 10, "seed": 4})
    network = room.network
    for index in (0, 1, 5):
        network = altered(network, index, lambda samples: samples / 10)
    result = dalas.run(network, speakers=1)
    assert len({flow.sender for flow in result.traffic.flows if flow.kind == "Extracted"}) > 1
    dry, voice = levels_db(mono(room.truth.speakers[0].audio)), levels_db(result.speakers[0].audio)
    assert np.ptp((voice - dry)[dry > dry.max() - 12]) < 8


def octave_gains_db(dry, voice, size=RATE):
    """(stretch, octave) from 250 Hz to 4 kHz, in the stretches where the dry speech is loud."""
    octaves = []
    for sound in (dry, voice):
        stretches = sound[: len(sound) // size * size].reshape(-1, size)
        powers = signal.welch(stretches, nperseg=512)[1]
        octaves.append(np.add.reduceat(powers[:, :128], [8, 16, 32, 64], axis=1) + 1e-20)
    loud = octaves[0].sum(axis=1) > 0.1 * octaves[0].sum(axis=1).max()
    return 10 * np.log10(octaves[1] / octaves[0])[loud]


def test_a_node_that_stands_in_does_not_bring_its_own_tone():
    room = scene(**ROOM | {"speakers": 1, "duration_s": 8})
    best = dalas.run(room.network, separation="none").speakers[0].node
    network = room.network
    for index, node in enumerate(network.nodes):
        stops, dull = lambda x: x[:, : 5 * RATE], lambda x: signal.lfilter([0.2], [1, -0.8], x)
        network = altered(network, index, stops if node.id == best else dull)
    dry, voice = mono(room.truth.speakers[0].audio), dalas.run(network).speakers[0].audio
    before, after = (
        octave_gains_db(dry[part], voice[part]).mean(axis=0)
        for part in (slice(5 * RATE), slice(5 * RATE, None))
    )
    assert np.abs(after - before).max() < 5  # The filter alone tilts these octaves by 11 dB.


@pytest.mark.parametrize("separation", ["local", "cooperative"])
def test_no_band_drops_out_when_someone_leans(separation):
    room = scene(**ROOM | {"duration_s": 12, "turns": True}, sway=0.1, head_turn_deg=40)
    for truth, speaker in found(room, dalas.run(room.network, separation=separation)):
        gains = octave_gains_db(mono(truth.audio), speaker.audio, RATE // 2)
        assert (gains - np.median(gains)).min() > -12


def test_people_who_were_joined_are_both_in_the_voice():
    room = scene(**ROOM)
    (speaker,) = dalas.run(room.network, speakers=1).speakers
    assert min(sdr_db(mono(truth.audio), speaker.audio)[0] for truth in room.truth.speakers) > -6


def test_speech_that_is_nobodys_is_fetched_without_helpers(monkeypatch, tmp_path):
    room = scene(**ROOM | {"speakers": 1})
    result = with_census(
        monkeypatch,
        lambda census: replace(census, speakers=[], sources=[], unassigned_s=((1.0, 3.0),)),
        room.network,
        separation="cooperative",
        out=tmp_path / "out",
    )
    rest, inner = mono(result.unassigned.voice), slice(RATE, 3 * RATE)
    assert sdr_db(mono(room.truth.speakers[0].audio)[inner], rest[inner])[0] > 0
    assert not rest[: RATE // 2].any()
    assert "Loan" not in {flow.kind for flow in result.traffic.flows}
    assert (tmp_path / "out/unassigned.wav").exists()
    assert any("is in unassigned.wav" in note for note in result.notes)


@pytest.mark.parametrize("separation", ["local", "cooperative"])
def test_channels_that_are_swapped_midway_are_put_right(monkeypatch, separation):
    room, frame = scene(**ROOM), 64
    network, usual = room.network, gains_db(room, ordinary(separation))
    census = []
    with_census(
        monkeypatch, lambda found: census.append(found) or found, network, separation="none"
    )
    for index in range(len(network.nodes)):
        network = altered(
            network, index, lambda x: np.hstack([x[:, : 512 * frame], x[::-1, 512 * frame :]])
        )
    told = replace(census[0], wirings=[[(frame, Wiring.SWAPPED)]] * len(network.nodes))
    result = with_census(monkeypatch, lambda _: told, network, separation=separation)
    assert gains_db(room, result) == pytest.approx(usual, abs=0.5)


def test_a_node_is_not_used_while_it_is_unfit(monkeypatch):
    room = scene(**ROOM | {"speakers": 1})
    best = dalas.run(room.network, separation="none").speakers[0].node

    def unfit(census):
        changes = [(50, Wiring.UNFIT), (70, Wiring.AS_GIVEN)]
        return replace(census, wirings=[changes * (node.id == best) for node in room.network.nodes])

    (speaker,) = with_census(monkeypatch, unfit, room.network).speakers
    dry, voice = (
        levels_db(x, RATE // 4) for x in (mono(room.truth.speakers[0].audio), speaker.audio)
    )
    assert np.ptp((voice - dry)[dry > dry.max() - 12]) < 8


def test_a_noise_is_cancelled(monkeypatch):
    room = scene(
        **ROOM | {"speakers": 1, "duration_s": 8}, noises=("typing",), noise_db=0, noise_share=0.8
    )
    result = dalas.run(room.network)
    unaware = with_census(
        monkeypatch, lambda census: replace(census, noise_sources=[]), room.network
    )
    assert gains_db(room, result)[0] > gains_db(room, unaware)[0] + 1


def test_the_paper_preset_can_separate_cooperatively():
    room = scene(seed=1)
    result = dalas.run(room.network, preset="paper", speakers=2, separation="cooperative")
    assert gains_db(room, result).min() > 5
