"""SHA-256 digests that identify content."""

import hashlib
from collections.abc import Iterable


def hash_strings(strings: Iterable[str]) -> str:
    """Return a digest of 16 hexadecimal digits that depends on `strings` and their order."""
    return hashlib.sha256("\0".join(strings).encode()).hexdigest()[:16]


def compute_checksum(data: bytes) -> str:
    """Return the SHA-256 digest of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()
