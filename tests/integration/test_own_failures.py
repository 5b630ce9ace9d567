"""A bug or a shortage fails the run and is named. Only a node's own loss drops it."""

import errno
import os
import resource
import sys

import numpy as np
import psutil
import pytest

import dalas
from dalas.local import processes
from dalas_node.context import HANDLERS
from dalas_node.handlers.estimator import attend
from dalas_protocol.messages.base import ProtocolError
from dalas_protocol.messages.estimator import Attend
from dalas_protocol.messages.paper import Converged
from tests.support.deployment import deploy
from tests.support.rounds import assert_same, command, dropped, scene, small_scene


def break_one_node(monkeypatch, fault):
    """Node n02 answers `Attend` with this message, or raises this error."""

    def handler(context, message):
        if context.node_id != "n02":
            return attend(context, message)
        if isinstance(fault, Exception):
            raise fault
        return iter([*attend(context, message), fault])

    monkeypatch.setitem(HANDLERS, Attend, handler)


def wrapped(number):
    error = dalas.InputError("n02.wav: cannot be read")
    error.__context__ = OSError(number, os.strerror(number))
    return error


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (KeyError("typo"), "KeyError: 'typo' .on Attend."),
        (MemoryError(), "out of memory"),
        (OSError(errno.ENOSPC, "full"), "No space left"),
        (wrapped(errno.EMFILE), "Too many open files"),
        (ProtocolError("out of turn"), "out of turn"),
        (Converged(np.array([np.nan])), "Converged: .* not finite"),
    ],
)
def test_our_failure_in_a_node_fails_the_run(monkeypatch, fault, named):
    monkeypatch.delenv("DALAS_STRICT")
    break_one_node(monkeypatch, fault)
    with pytest.raises(dalas.RunError, match=f"node 'n02': {named}"):
        dalas.run(small_scene().network)


def test_an_unreadable_recording_drops_its_node(monkeypatch):
    break_one_node(monkeypatch, wrapped(errno.EIO))
    assert dropped(dalas.run(small_scene().network, separation="none")) == {"n02"}


def test_in_strict_mode_a_handlers_exception_is_raised(monkeypatch):
    break_one_node(monkeypatch, KeyError("typo"))
    with pytest.raises(KeyError, match="typo"):
        dalas.run(small_scene().network)


def test_a_node_short_of_descriptors_fails_the_round_and_serves_on(tmp_path):
    """Whether it lacks one to open its file, to be dialled or to dial."""
    expected = dalas.run(small_scene().network, separation="none")
    for spare in (1, 2, 3):
        with deploy(small_scene(), tmp_path / str(spare)) as nodes:
            node = psutil.Process(nodes.pids["n03"])
            soft, hard = node.rlimit(resource.RLIMIT_NOFILE)
            node.rlimit(resource.RLIMIT_NOFILE, (node.num_fds() + spare, hard))
            with pytest.raises(dalas.RunError, match=r"node 'n03': .*Too many open files"):
                nodes.run(separation="none")
            node.rlimit(resource.RLIMIT_NOFILE, (soft, hard))
            assert nodes.run(separation="none").speakers == expected.speakers


@pytest.mark.parametrize("limit", [12, 26])
def test_a_run_short_of_descriptors_says_so(tmp_path, limit):
    path = scene(duration_s=1.0).write(tmp_path / "scene")
    done = command(
        *("run", path, "--out", tmp_path / "out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)),
    )
    assert done.returncode == 1
    assert "Too many open files" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_nodes_start_behind_a_go_between_that_keeps_their_pipe_open(tmp_path, monkeypatch):
    """As python.exe in a venv on Windows does, where each node also has its own interpreter."""
    (python := tmp_path / "python").write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(processes, "_FORKS", False)
    path = scene(nodes=2, speakers=1, duration_s=1.0).write(tmp_path / "scene")
    assert_same(dalas.run(path, processes=True), dalas.run(path))


def test_redirected_output_is_utf8_whatever_the_systems_encoding():
    legacy = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "ψ" in command("settings", env=legacy, encoding="utf-8").stdout
