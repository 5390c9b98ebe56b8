"""`load`, for the files of `_saving`."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

import fastreg
from fastreg._base.arrays import Array
from fastreg._saving.keys import put_together
from fastreg._saving.result import NewerFormat, Result
from fastreg._saving.write import VERSION, Path, check_path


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
        case dict():
            ((name, parts),) = node.items()
            return put_together(name, _decoded(parts, arrays))
    return node


def _read(file: Any) -> Result:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        # NumPy may stop before an entry's checksum is tested.
        if entry := zipfile.ZipFile(file).testzip():
            raise ValueError(f"{entry} has changed")
        contents, version = arrays["fastreg"].tobytes(), int(arrays["format_version"])
        if version > VERSION:
            raise NewerFormat(
                f"It is in format {version}, and this version of fastreg reads up to {VERSION}. "
                "Upgrade fastreg."
            )
        if not isinstance(result := _decoded(json.loads(contents), arrays), Result):
            raise ValueError("it holds no result")
        return result


def load(path: Path) -> Any:
    """Read a model, or another result that its ``save`` method wrote.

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
    check_path(path)
    faults = (
        ArithmeticError,
        AttributeError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    )
    with open(os.fspath(path), "rb") as file:
        try:
            return _read(file if file.seekable() else io.BytesIO(file.read()))
        except NewerFormat as error:
            raise ValueError(f"Cannot load {os.fspath(path)}. {error}") from None
        except (*faults, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{os.fspath(path)} is cut short or damaged, or was not written by fastreg's save "
                f"({error}). Pass a whole file from save, or save the result again."
            ) from error
