"""The Compose projects on a real Docker engine. Set BASE_IMAGE where no image can be pulled."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import dalas
from dalas_protocol.network_file import network_toml
from tests.support.rounds import ROOT, assert_found, command, scene, small_scene

pytestmark = pytest.mark.docker

PACKET_BYTES = 66  # Ethernet 14, IPv4 20, TCP with timestamps 32.
FRAME_BYTES = 35, 42  # CURVE 33 and ZMTP 2 or 9.
HOST_USER = 4321 if os.geteuid() == 0 else os.geteuid()
SOURCE = [
    "pyproject.toml",
    "README.md",
    "LICENSE",
    "Dockerfile",
    ".dockerignore",
    "docker-compose.yml",
]


def docker(*arguments, **options):
    line = ["docker", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=1500, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


class Project:
    def __init__(self, folder):
        self.folder, self.name = folder, f"dalas-test-{secrets.token_hex(4)}"

    def compose(self, *arguments, **options):
        return docker(
            "compose", "--project-name", self.name, *arguments, cwd=self.folder, **options
        )

    def container(self, service):
        return self.compose("ps", "--all", "--quiet", service).strip()

    def round(self, name):
        """A round from the console; its result.json, as it lands on the host."""
        self.compose("run", "--rm", "-T", "coordinator", input=f"round\nsave {name}\n")
        path = self.folder / "results" / name / "result.json"
        assert path.stat().st_uid == path.parent.parent.stat().st_uid == HOST_USER
        return json.loads(path.read_text())


@contextmanager
def running(folder):
    probes = (["docker", "info"], ["docker", "compose", "version"])
    if not shutil.which("docker") or any(
        subprocess.run(probe, capture_output=True).returncode for probe in probes
    ):
        pytest.skip("no Docker engine with Compose 2 or later")
    os.chown(folder / "docker-compose.yml", HOST_USER, -1)
    project = Project(folder)
    try:
        project.compose("up", "--build", "--detach", "--wait")
        yield project
    finally:
        project.compose("down", "--volumes", "--timeout", "1")
        subprocess.run(
            ["docker", "rmi", "--no-prune", f"{project.name}-dalas"], capture_output=True
        )


def sent_by(containers):
    """The bytes and packets that each container's network interface has sent."""
    files = [f"/sys/class/net/eth0/statistics/tx_{name}" for name in ("bytes", "packets")]
    return np.array([docker("exec", each, "cat", *files).split() for each in containers], int)


def dropped(result):
    return {node["id"] for node in result["nodes"] if node["status"] == "dropped"}


def test_twelve_containers_find_both_speakers_and_survive_faults(tmp_path):
    for name in SOURCE:
        shutil.copy(ROOT / name, tmp_path)
    for name in ("dalas", "coordinator", "dsp", "node", "protocol", "sim"):
        shutil.copytree(ROOT / name, tmp_path / name)
    truth_m = scene().truth.positions_m
    with running(tmp_path) as project:
        nodes = {f"n{n:02}": project.container(f"node-n{n:02}") for n in range(1, 13)}
        for details in json.loads(docker("inspect", *nodes.values())):
            assert details["State"]["Health"]["Status"] == "healthy"
            assert details["Config"]["User"] == "10001:10001"
            assert not details["HostConfig"]["PortBindings"]
        seen = docker("exec", nodes["n07"], "find", "/parties", "-type", "f").split()
        assert {path.split("/")[2] for path in seen} == {"node-n07"}

        before = sent_by(nodes.values())
        result = project.round("whole")
        on_wire, packets = (sent_by(nodes.values()) - before).sum(axis=0)
        assert_found([speaker["position"] for speaker in result["speakers"]], truth_m, 0.05)
        assert not dropped(result)
        links = [link for link in result["traffic"]["links"] if link["from"]]
        reported, frames = (sum(link[key] for link in links) for key in ("bytes", "frames"))
        print(
            f"\nnodes report {reported} B in {frames} frames; eth0: {on_wire} B, {packets} packets"
        )
        overhead = on_wire - PACKET_BYTES * packets - reported
        assert FRAME_BYTES[0] * frames <= overhead <= FRAME_BYTES[1] * frames + 24 * 1100

        faults = [("kill",), ("pause",), ("network", "disconnect", f"{project.name}_default")]
        victims = [result["speakers"][0]["node"], "n05", "n09"]
        for count, fault in enumerate(faults, start=1):
            docker(*fault, nodes[victims[count - 1]])
            result = project.round(fault[0])
            print(f"after {fault[0]}: {result['elapsed_s']} s")
            assert dropped(result) == set(victims[:count])
            assert_found([speaker["position"] for speaker in result["speakers"]], truth_m, 0.05)
            assert all(speaker["node"] not in victims[:count] for speaker in result["speakers"])

        docker("unpause", nodes["n05"])
        docker("start", nodes[victims[0]])
        docker("network", "connect", "--alias", "node-n09", f"{project.name}_default", nodes["n09"])
        assert not dropped(project.round("again"))


def test_a_generated_project_serves_channels_of_one_file_under_any_ids(tmp_path):
    network, ids = small_scene().network, ["$HOME", "Küche links", "-x", "a: b", "coordinator"]
    path = tmp_path / "all $x: ten.wav"
    soundfile.write(path, np.vstack([node.audio.read() for node in network.nodes]).T, 16_000)
    path.chmod(0o600)
    nodes = tuple(
        replace(node, id=ids[n], audio=(path,), channels=(2 * n + 1, 2 * n + 2))
        for n, node in enumerate(network.nodes)
    )
    (tmp_path / "net.toml").write_text(network_toml(replace(network, nodes=nodes), tmp_path))
    assert command("compose", tmp_path / "net.toml", "--out", tmp_path / "project").returncode == 0
    with running(tmp_path / "project") as project:
        result = project.round("first")
        live = "live", "--replay", "--json", "--no-round", "--out", "heard"
        lines = project.compose("run", "--rm", "-T", "coordinator", *live).splitlines()
    events = [json.loads(line) for line in lines]
    assert any(event.get("speaking") for event in events)
    heard = dalas.load(tmp_path / "project/results/heard")
    assert [(node.id, node.status) for node in heard.nodes] == [(i, "ok") for i in ids]
    assert heard.speakers[0].audio.any()
    assert [(node["id"], node["status"]) for node in result["nodes"]] == [(i, "ok") for i in ids]
    expected = np.array([speaker.position for speaker in dalas.run(tmp_path / "net.toml").speakers])
    assert_found([speaker["position"] for speaker in result["speakers"]], expected, 0.001)


def test_a_node_in_a_container_finds_its_sound_card(tmp_path):
    """ALSA's null device stands in for the card, and a folder for the host's /dev/snd."""
    (tmp_path / "net.toml").write_text("[[nodes]]\nid = 'a'\nspacing = 0.1\ndevice = 'card'")
    folder = tmp_path / "project"
    assert command("compose", tmp_path / "net.toml", "--out", folder).returncode == 0
    (folder / "snd").mkdir()
    (folder / "snd/alsa.conf").write_text("pcm.card { type null }\npcm.default { type null }")
    stand_in = {
        "volumes": ["./snd:/dev/snd:ro"],
        "environment": ["ALSA_CONFIG_PATH=/dev/snd/alsa.conf"],
    }
    (folder / "docker-compose.override.yml").write_text(
        json.dumps({"services": {"node-a": stand_in}})
    )
    with running(folder) as project:
        node = project.container("node-a")
        assert 'device = "card"' in docker("exec", node, "dalas", "devices")
        assert docker("exec", node, "id", "-G").split() == ["10001", "29"]
        (details,) = json.loads(docker("inspect", node))
    assert details["State"]["Health"]["Status"] == "healthy"
    assert details["HostConfig"]["DeviceCgroupRules"] == ["c 116:* rw"]
