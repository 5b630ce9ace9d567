import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import Kind

KIND = Kind("thing", expected=("usual",))


def write(out, files, kind=KIND, **options):
    with new_folder(out, kind, **options) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


def held(folder):
    paths = filter(Path.is_file, folder.rglob("[!.]*"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def assert_refused_before_work(out, message, kind=KIND, **options):
    before = held(out)
    with pytest.raises(InputError, match=message):
        new_folder(out, kind, force=True, **options).__enter__()
    assert held(out) == before


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    def fail():
        with new_folder(tmp_path / "out", KIND) as folder:
            (folder / "half").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert list(tmp_path.iterdir()) == []


def test_force_replaces_the_earlier_output_whole_and_keeps_the_rest(tmp_path):
    write(tmp_path, {"a": "1", "stale/deep/b": "1", "shared/c": "1", "moved": "1"})
    write(tmp_path, {"other": "kind"}, Kind("other"), force=True)
    (tmp_path / "moved").rename(tmp_path / "shared/mine")
    with pytest.raises(InputError, match="is not empty"):
        write(tmp_path, {"a": "2"})
    write(tmp_path, {"a": "2", "new/d": "2"}, force=True)
    assert held(tmp_path) == {"a": "2", "new/d": "2", "shared/mine": "1", "other": "kind"}
    assert not (tmp_path / "stale").exists()


def test_a_folder_that_the_user_emptied_counts_as_empty(tmp_path):
    write(tmp_path, {"a": "1"})
    (tmp_path / "a").unlink()
    write(tmp_path, {"b": "2"})
    assert held(tmp_path) == {"b": "2"}


@pytest.mark.parametrize("change", ["edit", "link"])
def test_a_changed_file_is_named_before_any_work(tmp_path, change):
    write(tmp_path, {"a": "1"})
    if change == "edit":
        (tmp_path / "a").write_text("2")
    else:
        (tmp_path / "a").rename(tmp_path / "b")
        (tmp_path / "a").symlink_to("b")
    assert_refused_before_work(tmp_path, "a: has changed since dalas wrote it")


def test_a_usual_name_or_an_input_is_named_before_any_work(tmp_path):
    write(tmp_path, {"a": "1"})
    assert_refused_before_work(tmp_path, "a: is an input", inputs=[tmp_path / "a"])
    (tmp_path / "usual").write_text("mine")
    assert_refused_before_work(tmp_path, "usual: is not part of an earlier thing")


@pytest.mark.parametrize("name", ["rare", "rare/inside"])
def test_a_clash_that_only_the_work_reveals_loses_neither_side(tmp_path, name):
    write(tmp_path, {"a": "1"})
    (tmp_path / "rare").write_text("mine")
    with pytest.raises(InputError, match=r"rare: is .* The new files are in .*dalas-kept-"):
        write(tmp_path, {"a": "2", name: "2"}, force=True)
    (kept,) = (path.name for path in tmp_path.glob("dalas-kept-*"))
    assert held(tmp_path) == {"a": "1", "rare": "mine", f"{kept}/a": "2", f"{kept}/{name}": "2"}


def test_an_inner_output_is_replaced_only_by_one_that_has_it_too(tmp_path):
    both = replace(KIND, inner={"part": Kind("part")})
    for text in "12":
        write(tmp_path / "out", {"a": text, f"part/{text}": text}, both, force=True)
    write(tmp_path / "out", {"a": "3"}, force=True)
    assert held(tmp_path / "out") == {"a": "3", "part/2": "2"}


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    write(out := tmp_path / "out", {"a": "1"})
    (out / "a").rename(tmp_path / "a")
    record = json.loads((out / ".thing.dalas").read_text())
    record["files"][0][0] = "../a"
    (out / ".thing.dalas").write_text(json.dumps(record))
    assert_refused_before_work(out, r"\.\./a: ")
    (out / ".thing.dalas").write_text("{")
    assert_refused_before_work(out, "is not a record")


def test_a_stop_among_the_moves_leaves_a_folder_that_can_be_replaced(tmp_path, monkeypatch):
    write(tmp_path, {"a": "1", "b": "1"})

    def move(source, target):
        if source.name == "b":
            raise KeyboardInterrupt
        os.rename(source, target)  # noqa: PTH104

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move)
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, {"a": "2", "b": "2"}, force=True)
    write(tmp_path, {"c": "3"}, force=True)
    assert held(tmp_path) == {"c": "3"}


def test_the_partial_folder_of_a_killed_process_is_cleared_but_not_a_live_ones(tmp_path):
    program = (
        "from dalas_dsp.folders import Kind, new_folder\n"
        "with new_folder('first', Kind('thing')):\n"
        "    input('\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        write(tmp_path / "second", {})
        assert len(list(tmp_path.glob(".dalas-partial-*/new"))) == 1
        writer.kill()
        writer.wait()
    for name in ("old", "recent"):  # Another host's.
        (tmp_path / f".dalas-partial-{name}/new").mkdir(parents=True)
    os.utime(tmp_path / ".dalas-partial-old", (0, 0))
    write(tmp_path / "third", {})
    assert {p.name for p in tmp_path.iterdir()} == {"second", "third", ".dalas-partial-recent"}
