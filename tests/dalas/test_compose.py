from dataclasses import replace

import numpy as np
import pytest
import soundfile
import yaml

import dalas
from dalas.container.project import write_project
from dalas.container.provision import provision
from dalas.container.services import demo_compose
from dalas_protocol.network import Parts
from tests.support.rounds import ROOT, command, small_scene


def test_the_committed_files_are_what_the_generator_makes():
    assert (ROOT / "docker-compose.yml").read_text() == demo_compose()
    assert (ROOT / "Dockerfile").read_text() == (ROOT / "dalas/container/Dockerfile").read_text()


def test_a_project_gives_each_container_its_own_volume_and_no_ports(tmp_path):
    network = small_scene().write(tmp_path / "scene")
    network.write_text(network.read_text().replace('id = "n02"', 'id = "$HOME"'))
    assert command("compose", network, "--out", tmp_path / "p").returncode == 0
    services = yaml.safe_load((tmp_path / "p/docker-compose.yml").read_text())["services"]
    nodes = {name: service for name, service in services.items() if name.startswith("node-")}
    assert len(nodes) == 5
    assert all(s["volumes"] == [f"{name}:/parties/{name}:ro"] for name, s in nodes.items())
    assert not any("ports" in service for service in services.values())
    assert "--id=$$HOME" in list(nodes.values())[1]["command"]
    assert (tmp_path / "p/image/dalas_node/machine.py").exists()


def test_only_a_node_with_a_card_gets_the_hosts_sound_devices(tmp_path):
    network = dalas.load_network(small_scene().write(tmp_path / "scene"))
    card = replace(network.nodes[0], audio=None, device="USB", channels=(3, 4))
    write_project(network := replace(network, nodes=(card, network.nodes[1])), tmp_path / "p")
    services = yaml.safe_load((tmp_path / "p/docker-compose.yml").read_text())["services"]
    for word in ("/dev/snd", "c 116:* rw", "DALAS_AUDIO_GID"):
        assert [name for name, service in services.items() if word in str(service)] == ["node-n01"]
    assert services["setup"]["build"]["args"]["SOUND_CARDS"] == "yes"
    assert dalas.load_network(tmp_path / "p/network.toml").nodes[0] == card
    provision(network, tmp_path / "parties")
    assert dalas.load_network(tmp_path / "parties/node-n01/network.toml").nodes == (card,)


@pytest.mark.parametrize("recorded", [True, False])
def test_force_replaces_a_project_but_not_the_users_network_or_pictures(tmp_path, recorded):
    path = small_scene().write(tmp_path / "scene")
    network, before = dalas.load_network(path), path.read_text()
    with pytest.raises(dalas.InputError, match=r"network\.toml: is not part of an earlier project"):
        write_project(network, path.parent, force=True)
    assert path.read_text() == before
    write_project(network, out := tmp_path / "p")
    (out / "image/room.jpg").write_text("mine")
    if not recorded:  # As release 0.1.0 leaves it.
        (out / ".project.dalas").unlink()
        (out / "network.toml").write_text((out / "network.toml").read_text().replace(".wav", ""))
    write_project(replace(network, nodes=network.nodes[:4]), out, force=True)
    assert len(dalas.load_network(out / "network.toml").nodes) == 4
    assert (out / "image/room.jpg").read_text() == "mine"


def test_suffixes_and_parts_reach_the_node(tmp_path):
    network = small_scene().network
    samples, paths = network.nodes[0].audio.read().T, [tmp_path / "a.flac", tmp_path / "b.WAV"]
    for path, part in zip(paths, np.array_split(samples, 2), strict=True):
        soundfile.write(path, part, 16_000)
    node = replace(network.nodes[0], audio=Parts(paths))
    write_project(replace(network, nodes=(node,)), out := tmp_path / "p")
    setup = yaml.safe_load((out / "docker-compose.yml").read_text())["services"]["setup"]
    mounts = {m["target"]: m["source"] for m in setup["volumes"] if isinstance(m, dict)}
    for name in ("audio-1.flac", "audio-2.WAV"):
        (out / name).symlink_to(mounts[f"/input/{name}"])
    provision(dalas.load_network(out / "network.toml"), tmp_path / "parties")
    (own,) = dalas.load_network(tmp_path / "parties/node-n01/network.toml").nodes
    np.testing.assert_allclose(soundfile.read(own.audio[0])[0], samples, atol=1e-4)


def test_set_up_copies_only_a_nodes_own_channels_and_can_run_again(tmp_path):
    network = small_scene().network
    samples = np.vstack([node.audio.read() for node in network.nodes])
    soundfile.write(path := tmp_path / "all.wav", samples.T, 16_000, "FLOAT")
    nodes = [
        replace(n, audio=(path,), channels=(2 * i + 1, 2 * i + 2))
        for i, n in enumerate(network.nodes)
    ]
    network, parties = replace(network, nodes=tuple(nodes)), tmp_path / "parties"

    def stamps():
        return {p: p.stat().st_mtime_ns for p in parties.rglob("*.*") if p.suffix != ".toml"}

    provision(network, parties)
    first = stamps()
    provision(network, parties)
    assert stamps() == first
    (own,) = dalas.load_network(parties / "node-n02/network.toml").nodes
    np.testing.assert_array_equal(soundfile.read(own.audio[0])[0].T, samples[2:4])
    remote = dalas.load_network(parties / "coordinator/network.toml").nodes[1]
    assert (remote.audio, remote.address) == (None, "tcp://node-n02:7700")
