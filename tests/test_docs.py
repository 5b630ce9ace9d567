"""The manual's commands, examples and links."""

import json
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import soundfile

import dalas
from dalas_protocol.codec import KINDS
from tests.support.media import encode
from tests.support.rounds import ROOT, assert_found, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """The README's network file, with recordings of the names that it gives."""
    folder = tmp_path_factory.mktemp("manual")
    (layout := folder / "network.toml").write_text(blocks(PAGES[0], "toml")[0])
    scene = dalas.simulate(layout=layout, t60=0.3, duration_s=6, turns=True)
    written = dalas.load_network(scene.write(folder / "scene"))
    for node in written.nodes:
        shutil.copy(node.audio[0], folder / f"{node.id}.wav")
        encode(folder / f"{node.id}.m4a", soundfile.read(node.audio[0])[0].T, "aac", 16_000)
    return folder, scene


def test_the_readmes_commands_lead_to_a_report(recordings):
    folder, scene = recordings
    lines = "".join(blocks(PAGES[0], "console")).splitlines()
    for line in (line for line in lines if line.startswith("dalas ")):
        done = command(*shlex.split(line)[1:], cwd=folder)
        assert done.returncode == 0, done.stderr
    speakers = json.loads((folder / "located/result.json").read_text())["speakers"]
    assert_found([speaker["position"] for speaker in speakers], scene.truth.positions_m)
    named = dalas.load(folder / "named").speakers
    assert [(one.name, one.position) for one in named] == [("Ana", None), (None, None)]
    for name in ("layout.png", "result/report.html", "tracks/report.html", "beam/beam.wav"):
        assert (folder / name).stat().st_size > 5000


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_runs(page, recordings):
    code = "\n".join(blocks(page, "python"))
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=recordings[0], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_examples_run(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "examples/own_method.py"], text=True)
    assert "half   count_right" in printed
    done = command("sweep", ROOT / "examples/sweep.toml", "--out", tmp_path / "out", "--json")
    assert (json.loads(done.stdout)["rows"], json.loads(done.stdout)["failed"]) == (18, 0)


def test_the_manuals_network_file_loads(tmp_path):
    (path := tmp_path / "net.toml").write_text(blocks(ROOT / "docs/recordings.md", "toml")[0])
    assert [node.id for node in dalas.load_network(path).nodes] == [
        "door",
        "window",
        "shelf",
        "table",
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_names_of_functions_lead_somewhere(page):
    text = page.read_text("utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for name in re.findall(r"`(dalas_\w+(?:\.\w+)+)`", text):
        assert pkgutil.resolve_name(name)


def test_every_message_and_field_is_documented():
    rows = [
        row for page in PAGES for row in page.read_text("utf-8").splitlines() if row[:3] == "| `"
    ]
    for kind, message in KINDS.items():
        own = " ".join(row for row in rows if row.startswith(f"| `{kind}` |"))
        fields = set(message.__struct_fields__) - {"step", "lap"}
        assert kind in ("Query", "StreamMessage") or own, kind
        assert not {field for field in fields if f"`{field}`" not in own}, kind
