"""The stage results that all studies share: one file each, named by its key."""

import os
import secrets
import zlib
from pathlib import Path
from typing import Protocol

from platformdirs import user_cache_path


class Cache(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...


def default_folder() -> Path:
    return Path(os.environ.get("DSE_CACHE") or user_cache_path("safety-dse")).absolute()


class FolderCache:
    """Entries appear atomically and carry a checksum, so a torn or damaged one reads as missing."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder).absolute() if folder else default_folder()

    def get(self, key: str) -> bytes | None:
        try:
            content = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        return content[4:] if len(content) > 4 and content[:4] == _checksum(content[4:]) else None

    def put(self, key: str, data: bytes) -> None:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
        partial.write_bytes(_checksum(data) + data)
        partial.replace(path)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
