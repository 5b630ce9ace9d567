"""The page in headless Chromium, opened from a file as a reader opens it."""

import html
import json
import re
import shutil
import subprocess

import pytest

from dalas_coordinator.output.report.page import write_report
from dalas_coordinator.output.result_files import write_result
from tests.support.outcomes import made_meeting, made_result, made_tracks, oval_network, with_status

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]

# A frame can be narrower than any window. The script runs once the page has loaded.
FRAME = """<iframe src="report.html" width="{width}" height="900" onload="
const window = this.contentWindow, page = window.document;
const all = (selector) => [...page.querySelectorAll(selector)];
document.body.dataset.answer = JSON.stringify((() => {{ {script} }})());"></iframe>"""
MARKUP = "<img src=x onerror=document.title=1>"


def ask(folder, script, width=1200, dark=False):
    (folder / "frame.html").write_text(FRAME.format(width=width, script=html.escape(script)))
    flags = "--headless --no-sandbox --allow-file-access-from-files --disable-background-networking"
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    command += ["--enable-logging=stderr", f"--blink-settings=preferredColorScheme={int(not dark)}"]
    done = subprocess.run(
        [*command, (folder / "frame.html").as_uri()], capture_output=True, text=True, timeout=60
    )
    assert "Uncaught" not in done.stderr
    return json.loads(html.unescape(re.search(r'data-answer="(.*?)"', done.stdout)[1]))


@pytest.mark.parametrize("width", [360, 700, 1200])
@pytest.mark.parametrize("kind", ["run", "tracks", "meeting"])
def test_the_page_fits_and_its_figures_are_legible(kind, width, tmp_path):
    network = oval_network(ids=["x" * 200, MARKUP])
    outcome = {
        "run": made_result(network, at=[(7, 2.5), (5, 4)]),
        "tracks": made_tracks(),
        "meeting": made_meeting(),
    }[kind]
    write_report(with_status(outcome, 1, "degraded", MARKUP + "/long" * 60), tmp_path)
    script = """
        // The reader's typeface may be far wider than the one that this machine would choose.
        page.head.insertAdjacentHTML("beforeend", `<style>svg { font-family: ${font} }</style>`);
        const shown = all("svg").filter((svg) => svg.clientWidth), root = page.documentElement;
        const outside = (text) => {
          const [a, b] = [text, text.ownerSVGElement].map((e) => e.getBoundingClientRect());
          return a.left < b.left - 1 || a.right > b.right + 1 || a.bottom > b.bottom + 1;
        };
        return {
          overflow: root.scrollWidth - root.clientWidth,
          halves: all("svg").length / shown.length,
          smallest: Math.min(...shown.map((s) => 12 * s.clientWidth / s.viewBox.baseVal.width)),
          clipped: all("text").filter(outside).map((text) => text.textContent),
          images: all("img").length,
        };"""
    answers = f"return ['sans-serif', 'serif', 'monospace'].map((font) => {{ {script} }});"
    for seen in ask(tmp_path, answers, width):
        assert seen.pop("smallest") >= 10
        assert seen == {"overflow": 0, "halves": 2, "clipped": [], "images": 0}


@pytest.mark.parametrize("width", [360, 1200])
def test_a_click_on_a_spectrogram_seeks_its_player(width, tmp_path):
    write_result(result := made_result(span_s=(10, 18)), tmp_path)
    write_report(result, tmp_path)
    script = """
        const tick = all("text").findLast((t) => t.textContent == "14 s" && t.getBBox().width);
        const { left, right } = tick.getBoundingClientRect(), clientX = (left + right) / 2;
        tick.dispatchEvent(new window.MouseEvent("click", { clientX, bubbles: true }));
        return all("audio").map((audio) => [audio.duration, audio.currentTime]);"""
    assert ask(tmp_path, script, width) == [[8, 0], [8, pytest.approx(4, abs=0.05)]]


@pytest.mark.parametrize(
    ("dark", "ink"), [(False, "rgb(28, 34, 43)"), (True, "rgb(230, 233, 238)")]
)
def test_text_and_figures_follow_the_readers_theme(dark, ink, tmp_path):
    write_report(made_result(), tmp_path)
    script = """const style = window.getComputedStyle;
        return [style(page.body).color, style(all("#convergence circle")[0]).fill];"""
    assert ask(tmp_path, script, dark=dark) == [ink, ink]
