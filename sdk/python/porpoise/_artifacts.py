"""Values as files, which the worker uploads and the gateway gives to the tasks that refer to them."""

from __future__ import annotations

import hashlib
import os
import pickle
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

# The newest that every supported Python reads.
PROTOCOL = 5
_OWN_FOLDER = ".porpoise"


class Pickler(pickle.Pickler):
    """Leaves out the objects that `is_apart` picks, and lists them in `apart`."""

    def __init__(self, file: IO[bytes], is_apart: Callable[[object], bool]) -> None:
        super().__init__(file, PROTOCOL)
        self.apart: list[Any] = []
        self._is_apart = is_apart
        self._places: dict[int, int] = {}

    def persistent_id(self, obj: object) -> int | None:
        if not self._is_apart(obj):
            return None
        if id(obj) not in self._places:
            self._places[id(obj)] = len(self.apart)
            self.apart.append(obj)
        return self._places[id(obj)]


class Unpickler(pickle.Unpickler):
    """Puts back what a `Pickler` left out."""

    def __init__(self, file: IO[bytes], apart: Callable[[int], object]) -> None:
        super().__init__(file)
        self._apart = apart

    def persistent_load(self, pid: int) -> object:
        return self._apart(pid)


def own_folder() -> Path:
    return Path(os.environ["PORPOISE_FILES"], _OWN_FOLDER)


def save_bytes(content: bytes) -> str:
    """Gives the digest."""
    draft = _draft()
    draft.write_bytes(content)
    return _keep(draft)


def save(value: object) -> tuple[str, dict[str, Any]]:
    """Gives the kind of the artifact, and the fields of a reference to it."""
    if type(value) is bytes:
        return "bytes", {"$artifact": save_bytes(value)}
    draft = _draft()
    if isinstance(value, Path) and _travels(value) and value.is_file():
        shutil.copyfile(value, draft)
        executable = bool(value.stat().st_mode & 0o100)
        return "file", {"$artifact": _keep(draft), "name": value.name, "executable": executable}
    name = type(value).__qualname__
    with draft.open("wb") as file:
        pickler = Pickler(file, _travels)
        try:
            pickler.dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            advice = "return data, in types that are defined at the top level of a module"
            raise TypeError(f"the result, of type {name}, cannot be passed on: {error}; {advice}") from None
    if not pickler.apart:
        return "pickle", {"$artifact": _keep(draft), "type": name}
    packed = _draft()
    with tarfile.open(packed, "w", dereference=True) as archive:
        archive.add(draft, "value", filter=_member)
        for place, path in enumerate(pickler.apart):
            archive.add(path, f"{place}/{_name(path)}", filter=_member)
    draft.unlink()
    return "archive", {"$artifact": _keep(packed), "type": name}


def load(kind: str, reference: dict[str, Any], source: Path, parent: Path | None) -> object:
    """The value that `save` put in `source`. Its files and folders are made in a new folder in `parent`."""
    if kind == "bytes":
        return source.read_bytes()
    if kind == "pickle":
        with source.open("rb") as file:
            return pickle.load(file)
    folder = Path(tempfile.mkdtemp(prefix="porpoise-", dir=parent))
    if kind == "file":
        copy = folder / Path(reference["name"]).name
        shutil.copyfile(source, copy)
        copy.chmod(0o755 if reference["executable"] else 0o644)
        return copy
    with tarfile.open(source) as archive:
        # Whoever made the archive also made the pickle in it.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder)
    with (folder / "value").open("rb") as file:
        return Unpickler(file, lambda place: next((folder / str(place)).iterdir())).load()


def _travels(value: object) -> bool:
    """Whether it is a file or folder that another task could not find by its name."""
    if not isinstance(value, Path) or not (os.path.isfile(value) or os.path.isdir(value)):
        return False
    folder, parents = own_folder().parent.resolve(), value.resolve().parents
    is_passing = value == folder or folder in parents or Path(tempfile.gettempdir()).resolve() in parents
    return is_passing or not value.is_absolute()


def _name(path: Path) -> str:
    return os.path.basename(os.path.abspath(path))


def _member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    # The task's whole folder would otherwise hold the archive itself.
    if os.path.basename(member.name) == _OWN_FOLDER:
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _draft() -> Path:
    (own_folder() / "values").mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=own_folder())
    os.close(descriptor)
    return Path(name)


def _keep(draft: Path) -> str:
    digest = hashlib.sha256()
    with draft.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    draft.replace(own_folder() / "values" / digest.hexdigest())
    return digest.hexdigest()
