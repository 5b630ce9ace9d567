"""The one way to write results: whole or not at all, and never over a file of the user's.

Beside its files, each output leaves a hidden record of their names, sizes and checksums. A later
output of the same kind replaces or removes only files that still match that record.
"""

from __future__ import annotations

import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dalas_dsp.errors import InputError
from dalas_dsp.outputs import Kind
from dalas_dsp.scratch import PREFIX, scratch_folder

StrPath = str | os.PathLike[str]
Entry = tuple[str, int, int]  # A file's path within the folder, its size and its CRC-32.

_FORMAT = 1
_RECORD_SUFFIX = ".dalas"
_BLOCK_BYTES = 1 << 20
_ADVICE = "move it away, or write somewhere else"


@contextmanager
def new_folder(
    path: StrPath, kind: Kind, *, force: bool = False, inputs: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yield a hidden folder to fill, and move its files to `path` if the block ends without error.

    `path` must be absent or empty. With `force`, an earlier output of this kind is replaced whole,
    unless it holds one of the `inputs`, and all other files are kept.
    """
    target = Path(path).absolute()
    with ExitStack() as stack:
        try:
            _require_free(target, force)
            require_replaceable(target, kind, inputs)
            target.parent.mkdir(parents=True, exist_ok=True)
            # An existing folder may be a mount point or the working directory: stay inside it.
            home = target if target.is_dir() else target.parent
            staged = stack.enter_context(scratch_folder(home))
        except OSError as error:
            raise InputError(f"{path}: cannot write there: {error.strerror}") from None
        yield staged
        parts = [(name, each, _record(staged / name, each)) for name, each in _parts(kind)]
        try:
            _require_free(target, force)
            earlier = [_replaceable(target / name, each, new, inputs) for name, each, new in parts]
        except InputError as error:
            kept = staged.rename(home / f"dalas-kept-{secrets.token_hex(4)}")
            raise InputError(f"{error}. The new files are in {kept}") from None
        if not target.is_dir():
            staged.rename(target)
            return
        for (name, each, new), old in zip(parts, earlier, strict=True):
            _replace(staged / name, target / name, each, new, old)


@contextmanager
def changing(folder: Path, kind: Kind, names: Callable[[], Iterable[str]]) -> Iterator[None]:
    """For an output that is written in place. `names` are its files when the block ends.

    Until then it has no record, and so after a kill its files are known by their form.
    """
    (folder / _record_name(kind)).unlink(missing_ok=True)
    yield
    with scratch_folder(folder) as staged:
        _write_record(staged, folder, kind, {_entry(folder, name) for name in names()})


def require_replaceable(folder: Path, kind: Kind, inputs: Sequence[Path] = ()) -> None:
    """Refuse now whatever is already known to stand in the way of a forced `new_folder`."""
    for name, each in _parts(kind):
        _replaceable(folder / name, each, (), inputs)


def _parts(kind: Kind) -> list[tuple[str, Kind]]:
    return [("", kind), *kind.inner.items()]


def _require_free(target: Path, force: bool) -> None:
    if os.path.lexists(target) and not target.is_dir():
        raise InputError(f"{target}: is a file, and a folder is needed")
    if not force and target.is_dir() and not all(map(_is_bookkeeping, target.iterdir())):
        raise InputError(f"{target}: is not empty; name a new folder, or replace with --force")


def _is_bookkeeping(path: Path) -> bool:
    return path.name.startswith(PREFIX) or (path.name[0], path.suffix) == (".", _RECORD_SUFFIX)


def _replaceable(
    folder: Path, kind: Kind, new: Iterable[Entry], inputs: Sequence[Path]
) -> set[Entry]:
    """The earlier output's files, if nothing of the user's is among them or where `new` ones go."""
    earlier = _earlier(folder, kind)
    ours = {folder / name for name, *_ in earlier}
    wanted = [folder / name for name, *_ in new]
    wanted += [path for pattern in kind.expected for path in sorted(folder.glob(pattern))]
    for path in [*sorted(ours), *wanted]:
        if path.exists() and any(map(path.samefile, inputs)):
            raise InputError(f"{path}: is an input, and would be overwritten; use another folder")
        if os.path.lexists(path) and path not in ours:
            raise InputError(f"{path}: is not part of an earlier {kind.name}; {_ADVICE}")
        for parent in path.parents[: len(path.relative_to(folder).parts)]:
            if os.path.lexists(parent) and not parent.is_dir():
                raise InputError(f"{parent}: is a file, and a folder is needed")
    return earlier


def _known(folder: Path, kind: Kind) -> set[Entry]:
    """The earlier output's files, as they were written."""
    if (recorded := _read_record(folder, kind)) is not None:
        return recorded
    names = set()
    with suppress(OSError, ValueError, LookupError, TypeError):  # Not in our form.
        names = set(kind.recognise(folder))
    return {_entry(folder, name) for name in names if _is_plain_file(folder, name)}


def _earlier(folder: Path, kind: Kind) -> set[Entry]:
    """The files that are left of what is to be replaced. One that has changed is refused."""
    recorded = {e for e in _known(folder, kind) if not kind.partial or e[0] in kind.expected}
    present = set()
    for name in sorted({name for name, *_ in recorded if os.path.lexists(folder / name)}):
        if not _is_plain_file(folder, name) or (entry := _entry(folder, name)) not in recorded:
            raise InputError(f"{folder / name}: has changed since dalas wrote it; {_ADVICE}")
        present.add(entry)
    return present


def _is_plain_file(folder: Path, name: str) -> bool:
    """Neither a link nor, through one or through "..", a file outside the folder."""
    path = folder.resolve() / name
    return path.is_file() and path.resolve() == path and path.is_relative_to(folder.resolve())


def _entry(folder: Path, name: str) -> Entry:
    checksum = 0
    with (folder / name).open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
        return name, file.tell(), checksum


def _record(staged: Path, kind: Kind) -> set[Entry]:
    paths = (p.relative_to(staged) for p in staged.rglob("*") if p.is_file())
    own = (p for p in paths if p.parts[0] not in kind.inner and not _is_bookkeeping(p))
    entries = {_entry(staged, path.as_posix()) for path in own}
    _write_record(staged, staged, kind, entries)
    return entries


def _replace(staged: Path, target: Path, kind: Kind, new: set[Entry], old: set[Entry]) -> None:
    target.mkdir(exist_ok=True)
    kept = {e for e in _known(target, kind) if e[0] not in kind.expected} if kind.partial else set()
    _write_record(staged, target, kind, kept | old | new)  # If killed now, all are still ours.
    names = {name for name, *_ in new}
    for name in {name for name, *_ in old} - names:
        (target / name).unlink()
        with suppress(OSError):  # The folders that this leaves empty go too.
            for parent in Path(name).parents[:-1]:
                (target / parent).rmdir()
    for folder in filter(Path.is_dir, staged.rglob("*")):
        (target / folder.relative_to(staged)).mkdir(parents=True, exist_ok=True)
    for name in sorted(names):
        (staged / name).replace(target / name)
    _write_record(staged, target, kind, kept | new)


def _record_name(kind: Kind) -> str:
    instance = f".{kind.instance}" if kind.instance else ""
    return f"{instance}.{kind.name}{_RECORD_SUFFIX}"


def _write_record(staged: Path, folder: Path, kind: Kind, entries: set[Entry]) -> None:
    if kind.recorded:
        text = json.dumps({"format": _FORMAT, "files": sorted(entries)})
        (draft := staged / _record_name(kind)).write_text(text, encoding="ascii")
        draft.replace(folder / draft.name)


def _read_record(folder: Path, kind: Kind) -> set[Entry] | None:
    path = folder / _record_name(kind)
    if not path.exists():
        return None
    with suppress(ValueError, LookupError, TypeError):
        record = json.loads(path.read_bytes())
        if record["format"] == _FORMAT:
            return {(str(name), int(size), int(crc)) for name, size, crc in record["files"]}
    raise InputError(f"{path}: is not a record that this release can read; {_ADVICE}")
