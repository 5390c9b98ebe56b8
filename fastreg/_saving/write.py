"""The files that `save` writes. docs/saving.md describes their format."""

import contextlib
import json
import os
import uuid
from typing import Any

import numpy as np

from fastreg._base.arrays import Array
from fastreg._saving.keys import take_apart

Path = str | os.PathLike[str]

VERSION = 1


def _encoded(value: Any, arrays: dict[str, Array]) -> Any:
    """Return JSON for a part of a state, and move its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": _encoded(value.tolist(), arrays)}
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if key := take_apart(value):
        return {key[0]: _encoded(key[1], arrays)}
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
    if type(value).__name__ == "_Formula":
        raise TypeError(
            "This model cannot be saved, since a formula is Python code, and a file holds no code. "
            "Pickle it instead."
        )
    if type(value).__module__ == "fastreg":  # Only results and maps say so.
        return {"class": type(value).__name__, "state": _encoded(value.__getstate__(), arrays)}
    raise TypeError(
        f"This cannot be saved, since it holds {value!r}, and a file holds no code or Python "
        "objects. Use a built-in kernel, map or type of key, or pickle it."
    )


def check_path(path: object) -> None:
    """Refuse an open file, or anything else that is no path."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(
            f"path is a {type(path).__name__}. Pass the name of a file. To keep a result in memory "
            "or send it as bytes, pickle it."
        )


def save(result: object, path: Path) -> None:
    """Write a result under another name beside its place, and then move it there."""
    check_path(path)
    arrays: dict[str, Array] = {}
    contents = json.dumps(_encoded(result, arrays)).encode()
    arrays |= {"format_version": np.array(VERSION), "fastreg": np.frombuffer(contents, np.uint8)}
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:  # A pipe or a device must be written to, and not replaced.
            np.savez(file, **arrays)  # type: ignore[arg-type]
        return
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
