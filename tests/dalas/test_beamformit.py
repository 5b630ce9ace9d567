import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from dalas.beamformit.options import Options
from dalas.beamformit.run import Job
from dalas.cli.beamform import beamformit
from dalas_dsp.errors import InputError
from tests.support.beams import RATE, babble, delayed, snr_db, speechlike

SOURCE = babble(3)
COPIES = delayed(SOURCE, [0, 3, -6], noise=0.002)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command as a recipe does, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()

    def run(*flags, audio=COPIES, rate=RATE, name="e", suffix="wav", config="", **file_options):
        files = [f"ch{index}.{suffix}" for index in range(len(audio))]
        for file, channel in zip(files, audio, strict=True):
            soundfile.write(f"in/{file}", channel, rate, **file_options)
        (tmp_path / "channels").write_text(f"{name}2 x.wav\n{name} {' '.join(files)} \n")
        (tmp_path / "cfg").write_bytes(f"{config}do_compute_reference = 0".encode())
        recipe = ["-s", name, "-c", "channels", "--config_file", "cfg", "--source_dir", "in"]
        arguments = [*recipe, "--result_dir", "out", *flags]
        result = CliRunner().invoke(beamformit, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return tmp_path / "out"

    return run


def table(path):
    return np.array([row.replace("->", "").split() for row in path.read_text().splitlines()], float)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--decoder", "thesis"],
        ["--decoder", "thesis", "--nbest_amount=1", "--do_noise_threshold", "2"],
        ["--do_acoustic_modelling", "2", "--do_adapt_weights", "0"],
        ["--do_optimum_delays", "0", "--do_adapt_filters", "0"],
        ["--delays_margin", "0.4"],
    ],
)
def test_the_five_files_have_the_original_formats_and_sign(run, flags):
    out = run(*flags, name="dt05/é.1", config="do_noise_threshold = 1\n") / "dt05"
    assert sorted(p.name for p in out.glob("[!.]*")) == [
        f"é.1.{extension}" for extension in ("del", "del2", "info", "wav", "weat")
    ]
    rows = (out / "é.1.del").read_text().splitlines()
    assert len(rows) == 12 + 10
    for index, row in enumerate(rows):
        assert re.fullmatch(rf"{250 * index} -> 0 1\.000000  3 0\.\d{{6}}  -6 0\.\d{{6}} ", row)
    shares = (out / "é.1.weat").read_text().splitlines()
    assert len(shares) == 10
    assert re.fullmatch(r"0 9 (0\.33\d\d ){3}", shares[-1])
    audio = soundfile.read(out / "é.1.wav")[0]
    assert snr_db(SOURCE, audio) > 27
    assert audio.max() == pytest.approx(0.3, abs=0.05)


def test_a_config_as_windows_saves_it_and_flags_that_override_it(run):
    out = run("-r", "100", config="\ufeff# é\r\nscroll_size\t=\t50 # ms\r\n\r\nwindow_size=200\r\n")
    assert table(out / "e.del")[:2, 0].tolist() == [0, 100]
    assert len(table(out / "e.weat")) == 28


@pytest.mark.parametrize("decoder", ["recurring", "thesis"])
@pytest.mark.parametrize("length", [1, 100, 3000, 11_000])
def test_short_clips(run, length, decoder):
    out = run("--decoder", decoder, audio=COPIES[:, 2000:][:, :length])
    audio = soundfile.read(out / "e.wav")[0]
    assert len(audio) == length
    if length >= 3000:
        assert table(out / "e.del")[0, 1::2].tolist() == [0, 3, -6]
        assert snr_db(SOURCE[2000:][:length], audio) > 20


@pytest.mark.parametrize("short", [0, 1, 2])
def test_unequal_lengths_lose_nothing(run, short):
    audio = [channel[: RATE if n == short else None] for n, channel in enumerate(COPIES)]
    beam = soundfile.read(run(audio=audio) / "e.wav")[0]
    assert snr_db(SOURCE, beam) > 22


@pytest.mark.parametrize("decoder", ["recurring", "thesis"])
def test_digital_silence(run, decoder):
    flags = "--decoder", decoder, "--do_avoid_bad_frames", "1", "--do_compute_skew", "1"
    out = run(*flags, audio=np.zeros((3, RATE)), subtype="FLOAT")
    assert not soundfile.read(out / "e.wav")[0].any()
    assert not table(out / "e.del")[:, 1::2].any()
    assert table(out / "e.weat")[:, 2:] == pytest.approx(1 / 3, abs=1e-4)


def test_a_shout_in_a_quiet_recording_neither_wraps_nor_clips(run):
    source = np.tile(SOURCE, 10) / 20
    source[RATE : 2 * RATE] *= 40
    audio = soundfile.read(run(audio=delayed(source, [0, 3])) / "e.wav")[0]
    assert snr_db(source, audio) > 35


def test_times_do_not_drift_at_44_1_khz_and_flac_stays_flac(run):
    out = run(audio=delayed(babble(2, rate=44_100), [0, 9]), rate=44_100, suffix="flac")
    assert soundfile.info(out / "e.flac").format == "FLAC"
    assert table(out / "e.del")[7, [0, 3]].tolist() == [1750, 9]


def test_skew_works_on_short_recordings_and_stays_out_of_the_delays(run):
    out = run("--do_compute_skew", "1", audio=delayed(SOURCE, [0, 5000, -6], noise=0.002))
    assert np.abs(table(out / "e.del")[:, 1::2] - [0, 0, -6]).max() <= 1
    assert snr_db(SOURCE, soundfile.read(out / "e.wav")[0]) > 25


@pytest.mark.parametrize(
    ("late", "flags"), [(1600, ""), (40_000, ""), (40_000, "-do_compute_skew 1")]
)
def test_channels_far_apart_are_aligned_whatever_the_options(run, late, flags):
    source = speechlike(8)
    mix = delayed(source, [0, late, -6], noise=0.01)
    out = run(*flags.split(), audio=mix)
    delays = np.median(table(out / "e.del")[:, 1::2], 0)
    assert delays == pytest.approx([0, 0 if flags else late, -6], abs=1)
    assert snr_db(source, soundfile.read(out / "e.wav")[0]) > snr_db(source, mix[0]) + 3


@pytest.mark.parametrize(
    ("flags", "config"),
    [
        ("-r=100 -s=e", ""),
        ("-scroll_size 100 -nbest_amount 4", ""),
        ("--r 100 -C=cfg -window_size=500", ""),
        ("-r100", ""),
        ("", "scroll_size 100\n"),
        ("", "r = 100\n"),
    ],
)
def test_the_originals_spellings(run, flags, config):
    assert table(run(*flags.split(), config=config) / "e.del")[1, 0] == 100


def test_a_misspelt_name_is_not_a_short_one_with_a_value():
    result = CliRunner().invoke(beamformit, ["-output_formt=1"])
    assert result.exit_code == 2
    assert "--output_format" in result.output


def test_a_value_is_never_taken_for_an_option(run):
    assert (run(name="-s=x") / "-s=x.wav").exists()


@pytest.mark.parametrize(
    "flags", ["", "--decoder thesis --output_second_wav 1 --do_signal_quality 1"]
)
def test_a_single_channel_comes_back_at_the_usual_level(run, flags):
    out = run("--do_avoid_bad_frames=1", *flags.split(), audio=COPIES[:1])
    audio = soundfile.read(out / "e.wav")[0]
    assert snr_db(COPIES[0], audio) > 50
    assert np.abs(audio).max() == pytest.approx(0.3, abs=0.01)
    assert (out / "e.del").read_text().splitlines()[1] == "250 -> 0 1.000000 "


@pytest.mark.parametrize("recorded", [True, False])
def test_a_rerun_replaces_its_own_results_but_no_recording(run, recorded):
    def again(*flags):
        if not recorded:  # As the original and release 0.1.0 leave a folder.
            (out / ".e.beamformit.dalas").unlink()
        run("--do_indiv_channels=1", *flags)

    out = run("--do_indiv_channels=1", "--do_signal_quality=1")
    again("-r", "100")
    assert table(out / "e.del")[1, 0] == 100
    soundfile.write(out / "ch0.wav", COPIES[1], RATE)
    before = (out / "ch0.wav").read_bytes()
    with pytest.raises(InputError, match=r"ch0\.wav: (has changed|is not part of)"):
        again()
    assert (out / "ch0.wav").read_bytes() == before


def test_a_users_info_file_is_not_emptied(run, tmp_path):
    (tmp_path / "out").mkdir()
    (mine := tmp_path / "out/e.info").write_text("who was there")
    with pytest.raises(InputError, match=r"e\.info: is not part of"):
        run()
    assert mine.read_text() == "who was there"


def test_ids_run_and_rerun_in_parallel_in_one_folder(run, tmp_path):
    run()
    ids = ["a", "a_2", "a.b", "b"]
    (tmp_path / "channels").write_text("".join(f"{i} in/ch0.wav in/ch1.wav\n" for i in ids))
    jobs = [Job(Options(show_id=i, channels_file="channels", result_dir="new")) for i in ids]
    for _ in range(2):
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(Job.run, jobs))
        assert len(list((tmp_path / "new").iterdir())) == len(ids) * (5 + 1)


def test_a_uem_crops_the_audio_and_offsets_the_times(run, tmp_path):
    (tmp_path / "uem").write_text(";; note\ne 1 1.0 2.5\ne2 1 0 1\n")
    out = run("--uem_file", "uem", "--do_delays_padding", "0")
    assert table(out / "e.del")[:, 0].tolist() == [1000, 1250, 1500, 1750]
    assert snr_db(SOURCE[RATE:40_000], soundfile.read(out / "e.wav")[0]) > 25


def test_optional_outputs(run):
    names = "output_second_wav", "do_indiv_channels", "do_signal_quality", "output_format"
    out = run(*(f"--{name}=1" for name in names))
    parts = sum(soundfile.read(out / f"ch{index}.sph")[0] for index in range(3))
    assert parts == pytest.approx(soundfile.read(out / "e.sph")[0], abs=2e-4)
    assert soundfile.info(out / "e_2.sph").format == "NIST"
    assert re.fullmatch(
        r"Quality score per channel:( 0\.[6-9]\d+){3}\nOverall quality score: 0\.[6-9]\d+\n",
        (out / "e.info").read_text(),
    )


def test_delays_alone_and_other_jobs_files_are_kept(run):
    run(name="other")
    out = run("--do_write_sph_files", "0")
    assert sorted(path.name for path in out.glob("*.wav")) == ["other.wav"]
    assert table(out / "e.del")[0, 1::2].tolist() == [0, 3, -6]


@pytest.mark.parametrize(
    ("flags", "config", "message"),
    [
        ("--do_compute_reference 2", "", "do_compute_reference = 2 is not supported"),
        ("--do_output_overlap 1", "", "do_output_overlap = 1 is not supported"),
        ("--do_output_residual 1", "", "do_output_residual = 1 is not supported"),
        ("", "ovl_variance = 20\n", "ovl_variance = 20 is not supported"),
        ("", "ref_adapt_ratio = 0.05\n", "ref_adapt_ratio = 0.05 is not supported"),
        ("--decoder thesis --do_optimum_delays 0", "", "decoder = thesis is not supported"),
        ("", "full_path = 1\n", "unknown key 'full_path'"),
        ("", "nbest_amount\n", "cfg, line 1"),
        ("", "nbest_amount = 4\nnbest_amount = 2\n", "line 2: nbest_amount = 2, but it is 4"),
        ("--noise_percent nan", "", "noise_percent = 'nan'"),
        ("--reference_channel 3", "", "channels are 0 to 2"),
        ("-s nobody", "", "no files for the id 'nobody'"),
        ("-s ../e", "", "inside result_dir"),
        ("-s .", "", "inside result_dir"),
        ("--do_indiv_channels 1 -o in", "", "ch0.wav: is an input"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(run, tmp_path, flags, config, message):
    with pytest.raises(InputError, match=message):
        run(*flags.split(), config=config)
    assert not (tmp_path / "out").exists()
