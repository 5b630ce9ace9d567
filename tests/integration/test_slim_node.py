"""A node runs on what the manual installs for it: no simulator, coordinator or plotting code."""

import os
import re
import subprocess
import sys
from importlib import metadata, resources

import pytest
from packaging.requirements import Requirement

import dalas
from dalas_protocol.keys import write_keys
from dalas_protocol.network_file import network_toml
from tests.support.deployment import at_addresses, free_address
from tests.support.rounds import DALAS, ROOT, assert_same, small_scene

OWN = "dalas", "dalas_dsp", "dalas_node", "dalas_protocol"
EVERY_MODULE = """
import importlib.util, pkgutil, dalas_node
for module in pkgutil.walk_packages(dalas_node.__path__, "dalas_node."):
    importlib.import_module(module.name)
print([importlib.util.find_spec(name) for name in ("dalas_sim", "dalas_coordinator", "matplotlib")])
"""


def installed(name):
    """What a library, and those that it needs, put into site-packages."""
    library = metadata.distribution(name)
    tops = {file.parts[0] for file in library.files} - {"..", "__pycache__"}
    paths = {library.locate_file(top) for top in tops}
    for needed in map(Requirement, library.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            paths |= installed(needed.name)
    return paths


@pytest.fixture
def slim(tmp_path):
    """The environment in which `python -S` finds nothing else."""
    names = re.search(r"pip install (\w.*)", (ROOT / "docs/sound-cards.md").read_text("utf-8"))[1]
    (site := tmp_path / "site").mkdir()
    for path in set(map(resources.files, OWN)).union(*map(installed, names.split())):
        (site / path.name).symlink_to(path)
    return {"env": os.environ | {"PYTHONPATH": str(site)}, "cwd": site, "text": True}


def test_every_module_of_the_node_loads_without_the_rest(slim):
    done = subprocess.run([sys.executable, "-S", "-c", EVERY_MODULE], capture_output=True, **slim)
    assert done.stdout == "[None, None, None]\n", done.stderr


def test_the_command_serves_a_round_with_separation(slim, tmp_path):
    network = dalas.load_network(small_scene().write(tmp_path / "scene"))
    expected = dalas.run(network, separation="cooperative")
    node_id, keys = expected.speakers[0].node, tmp_path / "keys"
    write_keys(keys, [node.id for node in network.nodes])
    network = at_addresses(network, {node_id: free_address()})
    (path := tmp_path / "net.toml").write_text(network_toml(network, tmp_path))
    line = [sys.executable, "-S", DALAS, "node", path, "--id", node_id, "--keys", keys]
    with subprocess.Popen([*line, "--share=audio"], stdout=subprocess.PIPE, **slim) as node:
        try:
            assert "listens at" in node.stdout.readline()
            assert_same(dalas.run(network, keys=keys, separation="cooperative"), expected)
        finally:
            node.terminate()
