"""Machine code that is kept on disk between processes."""

import contextlib
import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def cached_code(root: str, name: str, compile_code: Callable[[], bytes]) -> bytes:
    """Return the code of this name below `root`, or below ``~/.cache`` if that is empty.

    A damaged, full or read-only cache costs a compile. Files start with a digest of their code.
    """
    try:
        path = Path(root or Path.home() / ".cache", "fastreg", name)
    except RuntimeError:  # The user has no home.
        return compile_code()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    code = compile_code()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            whole = Path(folder, name)
            whole.write_bytes(hashlib.sha256(code).digest() + code)
            whole.replace(path)
    return code
