import csv
import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from pystoi import stoi

from dalas.api.beamform import beamform
from dalas.api.simulate import simulate
from dalas.cli.beamform import beamform as command
from dalas_dsp.errors import InputError
from tests.support.beams import RATE, babble, delayed, snr_db, speechlike

DELAYS = np.array([0, 3.3, -6.5, 41.75])
OTHER = np.array([0, -25.2, 17.0, -8.4])


def samples_late(beam):
    return (beam.delays_s - beam.delays_s[0]).T * beam.rate_hz


@pytest.mark.parametrize("decoder", ["recurring", "thesis", "nearby", "peak"])
def test_sub_sample_delays_and_the_array_gain(decoder):
    source = babble(4)
    noisy = delayed(source, DELAYS, noise=0.02)
    beam = beamform(noisy, RATE, reference=1, decoder=decoder)
    assert np.abs(samples_late(beam) - DELAYS).max() < 0.25
    assert snr_db(source, beam.audio) > snr_db(source, noisy[0]) + 5.7  # 6 dB is ideal.


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
@pytest.mark.parametrize("hop_ms", [10, 250, 500])
def test_clean_copies_come_back_unchanged_to_the_last_sample(rate, hop_ms):
    source = babble(1.3, rate=rate)
    source[:50] = source[-50:] = 0
    beam = beamform(delayed(source, [0, 3, -6]), rate, reference=1, hop_ms=hop_ms)
    assert np.abs(beam.audio - source).max() < 0.04 * source.max()


def test_steady_noise_is_steered_too():
    source = np.random.default_rng(5).standard_normal(3 * RATE) / 10
    beam = beamform(delayed(source, DELAYS, noise=0.1), RATE)
    assert np.abs(samples_late(beam) - DELAYS).max() < 0.2


def test_turns_are_followed_across_sections_and_held_through_silence():
    turn = [delayed(babble(3), DELAYS, 0.03), delayed(babble(3, 2), OTHER, 0.03)]
    beam = beamform(np.hstack([*turn, np.zeros((4, 124 * RATE)), *turn]), RATE)
    phase = beam.times_s % 130
    expected = np.where(phase[:, None] < 3, DELAYS, OTHER)
    settled = (np.abs(phase - 3) > 0.5) & (np.abs(beam.times_s - 130) > 0.5)
    assert np.abs(samples_late(beam) - expected)[settled].max() < 0.2
    assert not beam.audio[7 * RATE : 129 * RATE].any()


def test_a_moving_speaker_is_followed():
    source, times = babble(6), np.arange(6 * RATE)
    speeds = np.array([0, 2, -3, 5])  # Samples a second.
    moving = np.array([np.interp(times * (1 - v / RATE), times, source) for v in speeds])
    beam = beamform(moving + np.random.default_rng(0).normal(0, 0.01, moving.shape), RATE)
    assert np.abs(samples_late(beam) - beam.times_s[:, None] * speeds).max() < 5 * 0.5  # A window.


def test_two_beams_take_two_sources():
    first, second = babble(5), 0.7 * babble(5, 3)
    mix = delayed(first, DELAYS) + delayed(second, OTHER, 0.003)
    beam = beamform(mix, RATE, reference=1, second_beam=True)
    steered = np.sort([samples_late(beam), samples_late(beam.second)], 0)
    assert np.abs(steered - np.sort([DELAYS, OTHER], 0)[:, None]).max() < 0.3
    assert snr_db(beam.audio, beam.second.audio) < 3


@pytest.mark.parametrize("fault", ["dead", "hiss", "loud hiss", "damaged"])
def test_a_bad_channel_is_neither_reference_nor_heard(fault):
    source = babble(4)
    mix = delayed(source, [0, 0, 0, 0, 0], noise=0.01)
    level = {"dead": 0, "hiss": 0.05, "loud hiss": 5, "damaged": np.nan}[fault]
    mix[0] = level * np.random.default_rng(9).standard_normal(len(source))
    beam = beamform(mix, RATE)
    assert beam.reference != 1
    assert beam.summary()["channels"][0]["unused"] > 0.8
    assert snr_db(source, beam.audio) > snr_db(source, mix[1]) + 5


@pytest.mark.parametrize("gain", [0.01, 100])
def test_a_channel_at_another_level_does_not_take_over(gain):
    source = babble(4)
    mix = delayed(source, DELAYS, noise=0.02)
    mix[2] *= gain
    assert snr_db(source, beamform(mix, RATE, reference=1).audio) > snr_db(source, mix[0]) + 4


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_recorders_that_started_apart_are_aligned_by_default(rate):
    source, late = babble(8, rate=rate), np.array([0, 1.7, -0.4, 0.028]) * rate + DELAYS
    mix = delayed(source, late, noise=0.02)
    beam = beamform(np.vstack([np.zeros(len(source)), mix]), rate, reference=2)
    assert np.median(beam.delays_s[1:], 1) * rate == pytest.approx(late, abs=0.2)
    assert snr_db(source, beam.audio) > snr_db(source, mix[0]) + 4.5


@pytest.mark.parametrize("late_s", [[0, 7], [0, 0, 9, 9], [0, 6, 13]])
def test_offsets_past_the_limit_are_found_too(late_s):
    source = speechlike(24)
    mix = delayed(source, np.array(late_s) * RATE, noise=0.01)
    beam = beamform(mix, RATE, reference=1)
    assert np.median(beam.delays_s, 1) == pytest.approx(late_s, abs=1e-4)
    assert not beam.unrelated.any()
    assert snr_db(source, beam.audio) > snr_db(source, mix[0]) + 1


def test_another_recording_among_the_channels_is_named_and_not_shifted():
    mix = np.vstack([delayed(speechlike(8), [0, 3], 0.01), speechlike(8, 5), np.zeros(8 * RATE)])
    beam = beamform(mix, RATE)
    assert [row["unrelated"] for row in beam.summary()["channels"]] == [False, False, True, False]
    assert not beam.skews_s.any()


def test_filters_beat_scalar_weights_in_a_room():
    scene = simulate(seed=1, nodes=3, speakers=1, sabine_t60=0.4, duration_s=8, snr_db=15)
    mix = np.concatenate([node.audio.read() for node in scene.network.nodes])
    dry = scene.truth.speakers[0].audio.read()[0]

    def score(audio):
        return max(stoi(dry, np.roll(audio, -lag), RATE) for lag in (100, 200))

    filtered, scalar = (score(beamform(mix, RATE, weights=w).audio) for w in ("filter", "scalar"))
    assert filtered > scalar + 0.01 > score(mix[0]) + 0.05


@pytest.mark.parametrize(
    ("audio", "settings", "message"),
    [
        (np.zeros((1, 99)), {}, "2 to 128 channels, not 1"),
        (np.zeros((999, 2)), {}, r"shape \(channel, sample\)"),
        (np.zeros((2, 99)), {"reference": 3}, "channel 3 .* only 2"),
        (np.zeros((2, 99)), {"window_ms": 100}, "window of 100 ms"),
        (np.zeros((2, 99)), {"decoders": "peak"}, "did you mean 'decoder'"),
        ("a.wav", {}, "files without rate_hz"),
    ],
)
def test_bad_input_is_named(audio, settings, message):
    with pytest.raises(InputError, match=message):
        beamform(audio, RATE, **settings)


def test_the_command_writes_audio_and_delays_with_units(tmp_path):
    source = 30 * babble(2)
    soundfile.write(tmp_path / "in.wav", delayed(source, [0, 8]).T, RATE, "FLOAT")
    arguments = [tmp_path / "in.wav", "--out", tmp_path / "out", "--second-beam", "--json"]
    result = CliRunner().invoke(command, [*map(str, arguments), "--set", "reference=2"])
    assert json.loads(result.output) == json.loads((tmp_path / "out/beam.json").read_text())
    with (tmp_path / "out/delays.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    assert [float(row[k]) for k in ("time_s", "ch1_delay_ms", "ch2_delay_ms")] == pytest.approx(
        [0.5, -0.5, 0], abs=0.005
    )
    audio = soundfile.read(tmp_path / "out/beam.wav")[0]
    assert np.abs(audio).max() == pytest.approx(0.99, abs=1e-4)
    assert snr_db(delayed(source, [8])[0], audio) > 30
    assert soundfile.info(tmp_path / "out/beam2.wav").frames == len(source)
    with pytest.raises(InputError, match="is an input"):
        beamform([tmp_path / "out/beam.wav"] * 2, out=tmp_path / "out", force=True)


@pytest.mark.soak
def test_memory_is_flat_in_duration(tmp_path):
    minute, peaks = delayed(babble(60), DELAYS, 0.02).T, []
    for minutes in (5, 30):
        with soundfile.SoundFile(tmp_path / "in.wav", "w", RATE, 4) as file:
            for _ in range(minutes):
                file.write(minute)
        tracemalloc.start()
        beamform(tmp_path / "in.wav", out=tmp_path / "out", force=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The threads may or may not peak together. Holding even the beam would add 96 MB.
    assert peaks[1] < peaks[0] + 20e6


def test_a_forced_result_leaves_no_earlier_second_beam(tmp_path):
    audio = delayed(babble(1), DELAYS)
    beamform(audio, RATE, out=tmp_path, second_beam=True)
    beamform(audio, RATE, out=tmp_path, force=True)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"beam.wav", "beam.json", "delays.csv"}


@pytest.mark.parametrize("settings", [{}, {"reference": 1}, {"decoder": "thesis"}])
def test_reversed_polarity_is_put_right(settings):
    noisy = delayed(babble(4), DELAYS, noise=0.02)
    signs = np.array([1, -1, 1, -1])
    clean, mended = (beamform(x, RATE, **settings) for x in (noisy, noisy * signs[:, None]))
    assert not clean.reversed.any()
    own = signs[mended.reference - 1]
    assert mended.reversed.tolist() == (signs != own).tolist()
    assert mended.audio * own == pytest.approx(clean.audio, abs=1e-4)


def test_arrays_of_unequal_length_give_the_longest():
    source = babble(2)
    beam = beamform([source[:RATE], source], RATE, reference=2)
    assert snr_db(source, beam.audio) > 20
