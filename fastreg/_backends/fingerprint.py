"""The part of a kernel cache's key that changes with the source."""

import functools
import hashlib
from pathlib import Path


@functools.cache
def source_digest(backend: str) -> bytes:
    """Digest a backend's folder at every depth, and the modules that all backends share.

    A compiler's own key misses the callees and constants that a kernel takes from other files.
    """
    digest, shared = hashlib.sha256(), Path(__file__).parent
    for path in sorted([*shared.glob("*.py"), *(shared / backend).rglob("*.py")]):
        digest.update(path.read_bytes())
    return digest.digest()
