"""CURVE keys: one secret per party, each stored beside everyone's public keys."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
import zmq
from msgspec import Meta, Struct

from dalas_dsp.errors import InputError
from dalas_dsp.folders import new_folder
from dalas_dsp.outputs import KEY
from dalas_protocol.traffic import COORDINATOR

FORMAT = 1

_Key = Annotated[str, Meta(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]  # Z85


class Keyring(Struct, frozen=True):
    """What one party holds. `public` maps node ids, and "" for the coordinator, to their keys."""

    owner: str
    secret: _Key
    public: dict[str, _Key]
    format: int = FORMAT

    def __repr__(self) -> str:
        return f"Keyring(owner={self.owner!r})"


def party_name(party: str) -> str:
    """A name for a party's folder or container that is safe and distinct on every system."""
    if party == COORDINATOR:
        return "coordinator"
    if re.fullmatch(r"[a-z0-9]{1,30}", party):
        return f"node-{party}"
    readable = re.sub(r"[^a-z0-9]+", "-", party.lower())[:30].strip("-") or "x"
    return f"node-{readable}-{hashlib.sha256(party.encode()).hexdigest()[:8]}"


def make_keyrings(node_ids: Iterable[str], kept: Iterable[Keyring] = ()) -> dict[str, Keyring]:
    """Keyrings for these nodes and the coordinator; the owners of `kept` keep their secrets."""
    old = {ring.owner: (ring.public[ring.owner], ring.secret) for ring in kept}
    pairs = {
        party: old.get(party) or [key.decode() for key in zmq.curve_keypair()]
        for party in (COORDINATOR, *node_ids)
    }
    public = {party: pair[0] for party, pair in pairs.items()}
    return {party: Keyring(party, pair[1], public) for party, pair in pairs.items()}


def write_keys(folder: Path, node_ids: Iterable[str]) -> int:
    """Give every party a key file that only its owner can read; return how many are new."""
    parties = (COORDINATOR, *node_ids)
    try:
        kept = [load_keyring(folder, p) for p in parties if _key_file(folder, p).exists()]
        for party, ring in make_keyrings(parties[1:], kept).items():
            if ring not in kept:
                _store(ring, _key_file(folder, party))
    except OSError as error:
        raise InputError(f"{folder}: cannot write keys there: {error.strerror}") from None
    return len(parties) - len(kept)


def load_keyring(folder: Path, party: str) -> Keyring:
    path = _key_file(folder, party)
    try:
        ring = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Keyring)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; `dalas keys` makes key files") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: is not a key file: {error}") from None
    if ring.format != FORMAT:
        raise InputError(f"{path}: has format {ring.format}; this release reads format {FORMAT}")
    if ring.owner != party or party not in ring.public:
        raise InputError(f"{path}: belongs to {party_name(ring.owner)}, not {party_name(party)}")
    return ring


def _key_file(folder: Path, party: str) -> Path:
    return folder / party_name(party) / "key.json"


def _store(ring: Keyring, path: Path) -> None:
    with new_folder(path.parent, KEY, force=True) as folder:
        folder.chmod(0o700)
        (folder / path.name).touch(0o600)
        (folder / path.name).write_bytes(msgspec.json.format(msgspec.json.encode(ring)) + b"\n")
