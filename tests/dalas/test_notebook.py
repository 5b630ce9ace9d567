"""What a real kernel sends to a notebook."""

import base64
import re
from xml.etree import ElementTree

import pytest
from jupyter_client.manager import start_new_kernel

NAME = "<b>$x$ & [red]y</b>"
SETUP = f"""
from concurrent.futures import ThreadPoolExecutor
import dalas
scene = dalas.simulate(nodes=4, room=(4, 4, 3), duration_s=1.5, seed=1)
result = dalas.edit(dalas.run(scene.network, out="result"), names={{"s1": {NAME!r}}})
spec = {{"seeds": 2, "methods": [], "scene": {{"nodes": 1, "duration_s": 0.2, "t60": [0, 0.01]}}}}
methods = {{{NAME!r}: lambda scene: scene.truth.positions_m}}
sweep = dalas.sweep(spec, methods=methods, executor=ThreadPoolExecutor(1))
"""


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """Runs a cell, and gives its value in each format."""
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("notebook"))

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == "ok", reply["content"]
        assert not [m["content"] for m in messages if "Warning" in m["content"].get("text", "")]
        assert "error" not in [m["msg_type"] for m in messages]
        return next(
            (m["content"]["data"] for m in messages if m["msg_type"] == "execute_result"), {}
        )

    try:
        run(SETUP)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("cell", "words", "pictures"),
    [
        ("scene", ["T60: 0.11 s measured", "s2 stands at"], 2),
        ("dalas.simulate(mics=1, told='nothing', duration_s=0.2)", ["12 nodes"], 2),
        ("dalas.simulate(speakers=0, duration_s=0.2)", ["12 nodes"], 1),
        ("result", ["2 speakers", NAME, "Sent: ring"], 2),
        ("dalas.load('result')", ["2 speakers", "best node"], 2),
        ("dalas.track(scene.network)", ["2 tracks"], 2),
        ("dalas.check(scene.network)", ["n04", "rate Hz"], 1),
        ("dalas.score(result, scene)", ["Found 2 of 2 speakers", "SDR (dB)"], 0),
        ("sweep", [NAME, "Count right", "2 failed; the first: t60 = 0.01"], 0),
    ],
)
def test_a_value_shows_as_tables_and_pictures_and_names_stay_text(shown, cell, words, pictures):
    data = shown(cell)
    page = ElementTree.fromstring(re.sub(r"(<img [^>]*)>", r"\1/>", data["text/html"]))
    text = " ".join(page.itertext())
    assert [word for word in words if word not in text] == []
    assert ("mathjax_ignore" in page.get("class"), page.find(".//b")) == (True, None)
    drawn = [base64.b64decode(image.get("src").partition(",")[2]) for image in page.iter("img")]
    assert [ElementTree.fromstring(svg).get("role") for svg in drawn] == ["img"] * pictures
    assert len(data["text/plain"]) < 2000


def test_a_sweeps_figure_shows_without_pyplot(shown):
    assert base64.b64decode(shown("sweep.figure('error_m')")["image/png"]).startswith(b"\x89PNG")
