"""`load`, and the files that `save` writes. docs/saving.md describes their format."""

import contextlib
import datetime
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

import fastreg
from fastreg._arrays import Array
from fastreg._result import NewerFormat, Result

Path = str | os.PathLike[str]

_VERSION = 1


def _encoded(value: Any, arrays: dict[str, Array]) -> Any:
    """Return JSON for a part of a state, and move its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": _encoded(value.tolist(), arrays)}
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return {"float": repr(value)}  # JSON has neither NaN nor infinity.
    if isinstance(value, list | tuple):
        entries = [_encoded(entry, arrays) for entry in value]
        return {"tuple": entries} if isinstance(value, tuple) else entries
    if isinstance(value, dict):
        return {"dict": {name: _encoded(entry, arrays) for name, entry in value.items()}}
    if isinstance(value, datetime.datetime):
        if datetime.datetime.fromisoformat(text := value.isoformat()) == value:
            return {"datetime": text}
    elif isinstance(value, Result) and type(value) is getattr(fastreg, type(value).__name__, None):
        return {"class": type(value).__name__, "state": _encoded(value.__getstate__(), arrays)}
    raise TypeError(
        f"This cannot be saved, since it holds {value!r}, and a file holds no code or Python "
        "objects. Use a built-in kernel, map or type of key, or pickle it."
    )


def _decoded(node: Any, arrays: Mapping[str, Array]) -> Any:
    match node:
        case list():
            return [_decoded(entry, arrays) for entry in node]
        case {"array": name}:
            return arrays[name]
        case {"objects": entries}:
            return np.fromiter(_decoded(entries, arrays), object)
        case {"float": text}:
            return float(text)
        case {"datetime": text}:
            return datetime.datetime.fromisoformat(text)
        case {"tuple": entries}:
            return tuple(_decoded(entries, arrays))
        case {"dict": entries}:
            return {name: _decoded(entry, arrays) for name, entry in entries.items()}
        case {"class": name, "state": state}:
            if name not in fastreg.__all__:
                raise NewerFormat(f"This version of fastreg has no {name}. Upgrade fastreg.")
            result = object.__new__(getattr(fastreg, name))
            result.__setstate__(_decoded(state, arrays))
            return result
    return node


def save(result: Result, path: Path) -> None:
    """Write a result under another name beside its place, and then move it there."""
    arrays: dict[str, Array] = {}
    contents = json.dumps(_encoded(result, arrays)).encode()
    arrays |= {"format_version": np.array(_VERSION), "fastreg": np.frombuffer(contents, np.uint8)}
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".fastreg-{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, os.stat(target).st_mode)
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _read(file: Any) -> Result:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        if entry := zipfile.ZipFile(
            file
        ).testzip():  # NumPy may stop before an entry's checksum is tested.
            raise ValueError(f"{entry} has changed")
        contents, version = arrays["fastreg"].tobytes(), int(arrays["format_version"])
        if version > _VERSION:
            raise NewerFormat(
                f"It is in format {version}, and this version of fastreg reads up to {_VERSION}. "
                "Upgrade fastreg."
            )
        if not isinstance(result := _decoded(json.loads(contents), arrays), Result):
            raise ValueError("it holds no result")
        return result


def load(path: Path) -> Any:
    """Read a model, a `Selection`, `ManyFits` or `Moments` that its ``save`` method wrote.

    The file holds only numbers and text, so no code in it can run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    The result, which predicts the same bits as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not one of fastreg's, or comes from a later version.
    """
    faults = AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError
    with open(os.fspath(path), "rb") as file:
        try:
            return _read(file)
        except NewerFormat as error:
            raise ValueError(f"Cannot load {os.fspath(path)}. {error}") from None
        except (*faults, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{os.fspath(path)} is cut short or damaged, or was not written by fastreg's save "
                f"({error}). Pass a whole file from save, or save the result again."
            ) from error
