import io
from itertools import product

import pytest

import dalas
from dalas_sim.options import SceneOptions
from dalas_sim.sweeps.quantities import axis_quantity
from dalas_sim.sweeps.results import tabulate
from dalas_sim.sweeps.spec import load_spec

AXES = ("scene.t60", "run.band_low_hz")
VALUES = {"error_m": (0.001, 0.002, 0.3), "followed": (1, 1, 0.2), "der": (0, 0, 1.4)}


@pytest.fixture(scope="module")
def sweep():
    rows = [
        dict(zip(AXES, point, strict=True))
        | {"method": method, "seed": seed, "status": "ok"}
        | {metric: values[seed] for metric, values in VALUES.items()}
        for *point, method, seed in product((0.2, 0.4, 0.6), (100, 300), ("a", "_$b^{$"), range(3))
    ]
    return tabulate(rows, AXES)


@pytest.mark.parametrize(
    ("x", "label", "titles"),
    [
        (None, "T60 (s)", [""]),
        ("scene.t60", "T60 (s)", [""]),
        ("band_low_hz", "Band low (Hz)", ["T60: 0.2 s", "T60: 0.4 s", "T60: 0.6 s"]),
        ("method", "Method", ["T60: 0.2 s", "T60: 0.4 s", "T60: 0.6 s"]),
    ],
)
def test_any_axis_can_run_along_x(sweep, x, label, titles):
    plots = sweep.figure("error_m", x).axes
    assert [plot.get_title() for plot in plots] == titles
    assert (plots[0].get_xlabel(), plots[0].get_ylabel()) == (label, "Position error (cm)")
    assert plots[0].lines[0].get_ydata()[0] == pytest.approx(10.1)


def test_the_spec_chooses_x_and_a_wrong_one_is_refused_at_once():
    axes = {"scene": {"snr": [10, 20], "speakers": [1, 2]}, "run": {"speakers": ["auto", "known"]}}
    assert load_spec(axes | {"x": "snr"}).x == "scene.snr_db"
    assert load_spec(axes | {"x": "run.speakers"}).x == "run.speakers"
    with pytest.raises(dalas.InputError, match=r"could be scene\.speakers or run\.speakers"):
        load_spec(axes | {"x": "speakers"})
    with pytest.raises(dalas.InputError, match="unknown axis 't60'"):
        load_spec(axes | {"x": "t60"})


def test_intervals_stay_within_what_a_metric_can_be(sweep):
    ends = {row["metric"]: (row["low"], row["high"]) for row in sweep.summary}
    assert (ends["followed"], ends["error_m"][0], ends["der"][0]) == ((0, 1), 0, 0)
    assert ends["der"][1] > 1
    assert sweep.figure("followed").axes[0].get_ylim() == pytest.approx((-3, 103))


def test_every_option_that_is_a_measure_has_a_unit():
    floats = [
        f for f in SceneOptions.__struct_fields__ if type(getattr(SceneOptions(), f)) is float
    ]
    assert [f for f in floats if not axis_quantity(f"scene.{f}").unit] == ["noise_share"]


def test_a_pdf_has_outline_fonts_and_names_stay_text(sweep):
    figure = sweep.figure("der")
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"/Type3" not in pdf.getvalue()
    assert "_$b^{$, Band low: 100 Hz" in [text.get_text() for text in figure.legends[0].texts]
