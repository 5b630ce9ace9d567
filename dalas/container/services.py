"""The text of docker-compose.yml."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml

from dalas.container.layout import HOST_FILE, INPUT, NETWORK_NAME, PARTIES, PORT, RESULTS, SPOOL
from dalas_protocol.keys import party_name
from dalas_protocol.traffic import COORDINATOR

DEMO_NODES = tuple(f"n{number:02}" for number in range(1, 13))

_HEADER = """\
# Written by dalas; `dalas compose NETWORK --out DIR` writes one for any network.
#
#   docker compose up --build --detach    start the nodes
#   docker compose run --rm coordinator   open the console; `save NAME` writes to ./results
#   docker compose down --volumes         stop them, and forget their keys

"""
_PROBE = f"import socket; socket.create_connection(('127.0.0.1', {PORT}), 2).recv(1)"
# One user owns all the containers, and may choose any separation at the console.
_SHARE = "--share=${DALAS_SHARE:-audio}"
_SOUND_DEVICES, _ALSA_MAJOR = "/dev/snd", 116
_AUDIO_GROUP = "${DALAS_AUDIO_GID:-29}"  # The host's number counts, and this is Debian's.
_AFTER_SETUP = {"setup": {"condition": "service_completed_successfully"}}
_SHARED = {
    "image": "${COMPOSE_PROJECT_NAME:-dalas}-dalas",
    "read_only": True,
    "tmpfs": ["/tmp"],
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges"],
}
_NODE = _SHARED | {
    "pull_policy": "never",
    "depends_on": _AFTER_SETUP,
    "restart": "unless-stopped",
    "healthcheck": {
        "test": ["CMD", "python", "-S", "-c", _PROBE],
        "interval": "5s",
        "timeout": "5s",
        "start_period": "60s",
    },
}


def demo_compose() -> str:
    """The project's own docker-compose.yml, whose set-up simulates the recordings."""
    return compose_text(DEMO_NODES, ".", {})


def compose_text(
    node_ids: Sequence[str], context: str, inputs: Mapping[str, str], cards: Collection[str] = ()
) -> str:
    """`inputs` maps files of the host to their names in the set-up's input folder.

    The nodes whose ids are in `cards` get the host's sound cards.
    """
    arguments = {"BASE_IMAGE": "${BASE_IMAGE:-python:3.12-slim}"}
    if cards:
        arguments["SOUND_CARDS"] = "yes"
    names = [party_name(party) for party in (COORDINATOR, *node_ids)]
    setup = _SHARED | {
        "build": {"context": context, "args": arguments},
        "entrypoint": ["python", "-m", "dalas.container.provision"],
        "command": [str(INPUT / NETWORK_NAME) if inputs else "demo"],
        "user": "root",  # To read the host's files, and hand each volume to the nodes' user.
        "cap_add": ["CHOWN", "DAC_OVERRIDE"],
        "network_mode": "none",
        "environment": {"TMPDIR": str(SPOOL)},
        "volumes": [f"{name}:{PARTIES / name}" for name in names]
        + [f"spool:{SPOOL}"]
        + [_bind(source, str(INPUT / name)) for source, name in inputs.items()],
    }
    # It does not depend on the nodes: a round has to work while some of them are down.
    coordinator = _SHARED | {
        "pull_policy": "never",
        "profiles": ["console"],
        "depends_on": _AFTER_SETUP,
        "entrypoint": ["python", "-m", "dalas.container.as_host_user"],
        "command": ["console"],
        "user": "root",  # Only until it has become the user of the host.
        "cap_add": ["CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID"],
        "volumes": [
            f"{names[0]}:{PARTIES / names[0]}:ro",
            f"./results:{RESULTS}",
            _bind("./docker-compose.yml", str(HOST_FILE)),
        ],
    }
    nodes = {name: _node(i, name, i in cards) for i, name in zip(node_ids, names[1:], strict=True)}
    project = {
        "x-node": _NODE,
        "services": {"setup": setup, names[0]: coordinator, **nodes},
        "networks": {"default": {"internal": True}},
        "volumes": {name: {} for name in (*names, "spool")},
    }
    style: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "width": 1000}
    text: str = yaml.dump(project, Dumper=_Dumper, allow_unicode=True, **style)
    return _HEADER + text


def _node(node_id: str, name: str, has_card: bool) -> dict[Any, Any]:
    network, keys = PARTIES / name / NETWORK_NAME, f"--keys={PARTIES}"
    bind = f"--bind=tcp://0.0.0.0:{PORT}"
    service: dict[Any, Any] = {
        _Merge(): _NODE,
        "command": ["node", str(network), f"--id={_literal(node_id)}", keys, bind, _SHARE],
        "volumes": [f"{name}:{PARTIES / name}:ro"],
    }
    if has_card:  # Unlike `devices`, a mount also shows cards that are plugged in later.
        service["volumes"].append(_bind(_SOUND_DEVICES, _SOUND_DEVICES))
        service["device_cgroup_rules"] = [f"c {_ALSA_MAJOR}:* rw"]
        service["group_add"] = [_AUDIO_GROUP]
    return service


def _bind(source: str, target: str) -> dict[str, Any]:
    """Without this option, a missing file becomes a folder, and a colon splits its name."""
    mount = {"type": "bind", "source": _literal(source), "target": target, "read_only": True}
    return mount | {"bind": {"create_host_path": False}}


def _literal(text: str) -> str:
    """Compose would take $NAME for a variable."""
    return text.replace("$", "$$")


class _Merge:
    """YAML's << key."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return data is not _NODE

    def generate_anchor(self, node: yaml.Node) -> str:
        return "node"


_Dumper.add_representer(_Merge, lambda d, _: d.represent_scalar("tag:yaml.org,2002:merge", "<<"))
