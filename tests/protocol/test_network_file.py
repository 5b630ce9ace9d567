import math

import numpy as np
import pytest

import dalas
from dalas_protocol.network_file import network_toml

CLEAN = """\
[room]
size = [6.0, 5.0, 3.0]
speaker_height = [1.1, 1.7]

[[nodes]]
id = "Küche 厨房"
mics = [[1.25, 0.5, 1.5], [1.75, 0.5, 1.5]]
audio = "Tonspur ä/1.wav"

[[nodes]]
id = "b"
center = [5.5, 2, 1]
spacing = 0.2
heading_deg = 90
audio = ["l.wav", "r.wav"]
start_s = 2

[settings]
sound_speed = 340
"""


def load(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "net.toml").write_bytes(text.encode(encoding))
    return dalas.load_network(tmp_path / "net.toml", **options)


def test_every_field_is_read(tmp_path):
    network = load(tmp_path, CLEAN)
    first, second = network.nodes
    assert network.room == dalas.Room((6, 5, 3), (1.1, 1.7))
    assert (first.id, first.audio) == ("Küche 厨房", (tmp_path / "Tonspur ä" / "1.wav",))
    np.testing.assert_allclose(second.mics_m, [[5.5, 1.9, 1], [5.5, 2.1, 1]])
    assert (second.start_s, network.settings) == (2, {"sound_speed": 340})
    assert load(tmp_path, network_toml(network, tmp_path)) == network


@pytest.mark.parametrize(
    "text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.rstrip(), "format = 1\n" + CLEAN]
)
def test_it_reads_the_same_however_it_was_saved(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


def test_audio_dir_replaces_the_folder(tmp_path):
    network = load(tmp_path, CLEAN.replace("l.wav", "/old/l.wav"), audio_dir=tmp_path / "day2")
    assert network.nodes[1].audio == (tmp_path / "day2/l.wav", tmp_path / "day2/r.wav")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("spacing", "spaceing", "node 'b': unknown key 'spaceing'; did you mean 'spacing'?"),
        ("[settings]", "[setings]", "unknown key 'setings'; did you mean 'settings'?"),
        ("sound_speed", "soundspeed", "[settings]: unknown key 'soundspeed'"),
        ("340", "34", "sound_speed = 34: expected float >= 100"),
        ('"Küche 厨房"', '"b"', "2 nodes have the id 'b'"),
        ('id = "b"', 'id = ""', "an id is 1 to 200 printable characters"),
        ('id = "b"', "", "node number 2: missing key id"),
        ("[6.0, 5.0, 3.0]", "[600, 500, 300]", "not centimetres"),
        ("spacing = 0.2", "spacing = 20", "20 m apart; the range is 0.01 to 1.5 m (lengths are in"),
        ("[1.1, 1.7]", "150", "speaker_height = 150.0 must lie"),
        ("[5.5, 2, 1]", "[6.5, 2, 1]", "microphone 1 is outside the room: x = 6.5"),
        ("[5.5, 2, 1]", "[550, 200, 100]", "not centimetres"),
        ("[5.5, 2, 1]", "[5.5, 2]", "center = [5.5, 2]: expected array of length 3"),
        ("[5.5, 2, 1]", "[5.5, nan, 1]", "numbers must be finite"),
        ("spacing = 0.2", "", "heading_deg needs center, and also spacing or shape"),
        ("center = [5.5, 2, 1]", "", "heading_deg needs center"),
        ("start_s = 2", "mics = [[1, 1, 1]]", "give either mics, or center"),
        ("start_s = 2", 'shape = "uma-8"', "give either shape or spacing"),
        ("spacing = 0.2", 'shape = "UMA8"', "unknown board 'UMA8'; did you mean 'uma-8'?"),
        ("spacing = 0.2", "shape = [[0, 0, 0], [4.3, 0, 0]]", "not centimetres"),
        ("spacing = 0.2", "shape = []", "lists 0 microphones; a node has 1 to 16"),
        ("[5.5, 2, 1]\nspacing = 0.2\nheading_deg = 90", "[7, 2, 1]", "center is outside"),
        ('audio = "Ton', "shape = 'uma-8'\naudio = \"Ton", "2 microphones, but its shape has 7"),
        ("start_s = 2", "channels = [1, 1, 2]", "must be 2 different numbers"),
        ("spacing = 0.2", "spacing = 0,2", "is not valid TOML"),
        ("spacing = 0.2", "spacing =\u00a00.2", r"column 10): 'spacing =\xa00.2'"),
        ('"l.wav"', '""', "names no file"),
        ("start_s = 2", "channels = [0, 1]", "2 different numbers, from 1"),
        ("start_s = 2", 'address = "10.0.0.5:7700"', "must look like tcp://HOST:PORT"),
        ("l.wav", r"day\new.wav", "write / in paths"),
        ("start_s = 2", 'device = "USB"', "node 'b': give either device, or audio or parts"),
        ('audio = ["l.wav", "r.wav"]', 'device = "USB"', "start_s is for recordings"),
        ('audio = ["l.wav", "r.wav"]', "device = 2", "numbers shift as cards are plugged in"),
        ('audio = ["l.wav", "r.wav"]', 'device = " "', "a name that `dalas devices` lists"),
        ("[room]", "format = 2\n[room]", "has format = 2; this release reads format 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, complaint):
    with pytest.raises(dalas.InputError) as caught:
        load(tmp_path, CLEAN.replace(old, new))
    assert complaint in str(caught.value)
    assert "net.toml" in str(caught.value)


def test_other_encodings_are_refused_by_name(tmp_path):
    with pytest.raises(dalas.InputError, match="not UTF-8"):
        load(tmp_path, CLEAN, "utf-16")


def test_a_network_made_in_python_takes_lists_arrays_and_names(tmp_path):
    loaded = load(tmp_path, CLEAN)
    first = loaded.nodes[0]
    node = dalas.NodeSpec(first.id, np.array(first.mics_m), str(first.audio[0]))
    room = dalas.Room(np.array([6, 5, 3]), [1.1, 1.7])
    assert dalas.Network(room, [node, loaded.nodes[1]], loaded.settings) == loaded
    with pytest.raises(dalas.InputError, match=r"of shape \(2, 3\)"):
        dalas.NodeSpec("a", [[1, 2], [2, 2]])


def test_limits_are_refused_at_once(tmp_path):
    network = load(tmp_path, CLEAN)
    many = tuple(dalas.NodeSpec(str(n), network.nodes[0].mics_m) for n in range(257))
    with pytest.raises(dalas.InputError, match="1 to 256 nodes, not 257"):
        dalas.Network(network.room, many)
    large = dalas.Network(dalas.Room((200, 200, 3), (1, 2)), network.nodes)
    with pytest.raises(dalas.InputError, match="4,000,000 cells"):
        dalas.run(large)
    with pytest.raises(dalas.InputError, match="end after it starts"):
        dalas.run(network, from_s=math.nan)


DEVICES = {
    "": {},
    "mics = [[1, 2, 3]]": {"mics_m": [[1, 2, 3]]},
    """device = ' Mic "ä" (hw:1,0)'\nchannels = [3, 4]""": {
        "device": 'Mic "ä" (hw:1,0)',
        "channels": [3, 4],
    },
    "center = [1, 2, 3]": {"near_m": (1, 2, 3)},
    "spacing = 0.5": {"shape": [[-0.25, 0, 0], [0.25, 0, 0]]},
    "shape = 'uma-8'\ncenter = [1, 2, 3]": {"shape": "uma-8", "near_m": (1, 2, 3)},
    "shape = 'respeaker-2'\nmics = [[1, 1, 1], [1, 1, 1.06]]": {
        "shape": "respeaker-2",
        "mics_m": [[1, 1, 1], [1, 1, 1.06]],
    },
}


@pytest.mark.parametrize("lines", DEVICES)
def test_a_device_says_as_much_as_is_known_and_needs_no_room(tmp_path, lines):
    network = load(tmp_path, f"[[nodes]]\nid = 'a'\n{lines}")
    assert network == dalas.Network(None, [dalas.NodeSpec("a", **DEVICES[lines])])
    assert load(tmp_path, network_toml(network, tmp_path)) == network


def test_a_heading_turns_a_shape_anticlockwise_about_its_centre(tmp_path):
    lines = "[[nodes]]\nid = 'a'\nshape = {}\ncenter = [1.0, 2.0, 3.0]\nheading_deg = 90.0\n"
    network = load(tmp_path, lines.format("[[0.1, 0, 0], [0, 0.2, 0], [-0.1, -0.2, 0]]"))
    np.testing.assert_allclose(network.mics_m, [[[1, 2.1, 3], [0.8, 2, 3], [1.2, 1.9, 3]]])
    assert load(tmp_path, network_toml(network, tmp_path)) == network
    board = load(tmp_path, text := lines.format('"respeaker-usb"'))
    assert text.replace("'", '"') in network_toml(board, tmp_path)


def test_a_written_file_finds_its_recordings_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "Memo 3.15\u202fPM.m4a"  # As an iPhone names it.
    network = dalas.Network(None, [dalas.NodeSpec("a", audio=name)])
    (folder := tmp_path / "result").mkdir()
    assert load(folder, network_toml(network, folder)).nodes[0].audio == (tmp_path / name,)
