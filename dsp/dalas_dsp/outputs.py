"""The kinds of output that share folders with each other and with the user's files.

Adding a file to an output needs no change here. The names and forms below are those of release
0.1.0, which kept no record of what it wrote.
"""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

_HEAD_BYTES = 1 << 16
_WAV = rb"(RIFF|RF64).{4}WAVE.{0,40}fmt .{4}\x01\0%c\0.{10}%c\0"  # PCM: channels, bits.
_VOICE = _WAV % (1, 16)
_RTTM = rb"(SPEAKER recording 1 \S+ \S+ <NA> <NA> s\d+ <NA> <NA>\r?\n)*[^\n]{0,80}\Z"
_PLOT = rb"\x89PNG.{0,60}Matplotlib.{0,80}pHYs\0\0%b"  # Pixels per metre.
_TRANSCRIPT = rb'(\xef\xbb\xbf)?\s*\{\s*"format":\s*\d+,\s*"lines"'
_TRANSCRIPT_NAMES = tuple(f"transcript.{suffix}" for suffix in ("json", "txt", "srt", "vtt"))
_JOURNAL = rb'\{"format": \d+\}'


@dataclass(frozen=True)
class Kind:
    """Outputs replace each other only if they have the same `name` and `instance`.

    A user's file that matches a pattern in `expected` is refused before the work. One that is in
    the way of any other new file is refused after it, and the new files are then kept aside.
    """

    name: str
    expected: tuple[str, ...] = ()
    recognise: Callable[[Path], Iterable[str]] = lambda _: ()  # Our files, if there is no record.
    instance: str = ""
    recorded: bool = True  # False for files that rightly change, and so are known by their form.
    partial: bool = False  # Only the `expected` names are replaced, and the output's others stay.
    inner: Mapping[str, Kind] = field(default_factory=dict)  # Subfolders with an output each.


def in_form(folder: Path, forms: Mapping[str, bytes]) -> Iterator[str]:
    """The files that match a name pattern, and whose start matches its regular expression."""
    for pattern, form in forms.items():
        for path in filter(Path.is_file, folder.glob(pattern)):
            with path.open("rb") as file:
                if re.match(form, file.read(_HEAD_BYTES), re.DOTALL):
                    yield path.relative_to(folder).as_posix()


def _result(folder: Path) -> Iterator[str]:
    for name in in_form(folder, dict.fromkeys(("result.json", "tracks.json"), rb'\{\s+"format"')):
        content = json.loads((folder / name).read_bytes())
        if "traffic" in content:  # A truth has the same shape, but not this.
            yield name
            voices = (speaker["audio"] for speaker in content.get("speakers", ()))
            forms = {glob.escape(Path(voice).name): _VOICE for voice in voices if voice} | {
                "speakers.rttm": _RTTM,
                "arrays.npz": rb"PK.{28}(x_m|path_s\d+|log_likelihood)\.npy",
                "report.html": "<!doctype html>.{0,400} · dalas</title>".encode(),
            }
            yield from in_form(folder, forms)


def _scene(folder: Path) -> Iterator[str]:
    nodes = json.loads((folder / "truth/scene.json").read_bytes())["nodes"]
    speakers = json.loads((folder / "truth/truth.json").read_bytes())["speakers"]
    voices = (each[key] for each in speakers for key in ("audio", "microphone") if key in each)
    yield from ("truth/scene.json", "truth/truth.json", *(f"truth/{name}" for name in voices))
    forms = {f"n{number:02}.wav": _WAV % (2, 16) for number in range(1, len(nodes) + 1)} | {
        "network.toml": rb"format = 1\s+\[room\](?!.*\s# )",  # Only people write comments.
        "truth/speakers.rttm": _RTTM,
    }
    yield from in_form(folder, forms)


def _beam(folder: Path) -> Iterator[str]:
    if "skew_s" in json.loads((folder / "beam.json").read_bytes())["channels"][0]:
        yield "beam.json"
        forms = dict.fromkeys(("beam.wav", "beam2.wav"), _WAV % (1, 24))
        forms |= dict.fromkeys(("delays.csv", "delays2.csv"), b"time_s,ch1_delay_ms,")
        yield from in_form(folder, forms)


def _project(folder: Path) -> Iterator[str]:
    for name in in_form(folder, {"docker-compose.yml": b"# Written by dalas;.*context: image"}):
        yield name
        forms = {"network.toml": rb'format = 1.*"audio-1"', "image/pyproject.toml": b".*dalas-wasn"}
        packages = ["", *(f"_{p}" for p in ("coordinator", "dsp", "node", "protocol", "sim"))]
        forms |= {"image/Dockerfile": b""} | {f"image/dalas{p}/**/*": b"" for p in packages}
        yield from in_form(folder, forms)


def _sweep(folder: Path) -> Iterator[str]:
    if any(JOURNAL.recognise(folder)):
        forms = {
            "results.csv": rb"[^\n]*method,seed,status,error",
            "summary.csv": rb"\Z|[^\n]*method,metric,n,failed",
            "plots/*.png": _PLOT % rb"\x13\xfe",
        }
        yield from in_form(folder, forms)


def has_transcript(folder: Path) -> bool:
    """Another program's transcript.json does not count."""
    return any(in_form(folder, {"transcript.json": _TRANSCRIPT}))


def transcript_kind(report: bool) -> Kind:
    """It joins the result in its folder, and so goes when that is replaced."""
    return Kind("result", _TRANSCRIPT_NAMES + ("report.html",) * report, _result, partial=True)


def result_kind(report: bool, *, over_transcript: bool = False) -> Kind:
    """What `run`, `track`, `edit` and the console's `save` write."""
    voices = (f"s{'[0-9]' * digits}.wav" for digits in (1, 2))
    names = "result.json", "tracks.json", "speakers.rttm", "arrays.npz", *voices
    optional = ("report.html",) * report + _TRANSCRIPT_NAMES * over_transcript
    return Kind("result", names + optional, _result)


def beam_kind(second: bool) -> Kind:
    names = "beam.json", "beam.wav", "delays.csv"
    return Kind("beam", names + ("beam2.wav", "delays2.csv") * second, _beam)


def figure_kind(name: str) -> Kind:
    svg = rb'<svg xmlns=[^>]* role="img" aria-label=[^>]* font-family="-apple-system'
    form = b"|".join([svg, _PLOT % rb"\x16\x25", rb"%PDF-1\.4\n%\xac\xdc \xab\xba"])
    pattern = glob.escape(name)
    return Kind("figure", (pattern,), lambda folder: in_form(folder, {pattern: form}), name)


SCENE = Kind("scene", ("network.toml", "n01.wav", "truth/*.json"), _scene)
PROJECT = Kind("project", ("network.toml", "docker-compose.yml", "image/Dockerfile"), _project)
SWEEP = Kind("sweep", ("results.csv", "summary.csv"), _sweep)
JOURNAL = Kind(
    "sweep",
    ("journal.jsonl",),
    lambda folder: in_form(folder, {"journal.jsonl": _JOURNAL}),
    "journal",
    recorded=False,
)
KEY = Kind(
    "key",
    ("key.json",),
    lambda folder: in_form(folder, {"key.json": b'.*"secret"'}),
    recorded=False,
)
