"""In-memory decompression with a size limit. Nothing is written to disk."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from icuboost.errors import InputError

MAX_GIGABYTES = 8  # of one file, uncompressed

_MAX_SINGLE_PASS_BYTES = 2**29  # a larger stream is read twice: to check its size, then to load it
_BLOCK_BYTES = 2**24
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def check_size(byte_count: int, file: object) -> None:
    if byte_count > MAX_GIGABYTES * 2**30:
        raise InputError(
            f"{file} is larger than the limit of {MAX_GIGABYTES} GB, uncompressed. Tables of every "
            "format are read into memory. Export only the variables, columns or patients that you need."
        )


def read_contents(path: Path) -> tuple[bytes, str]:
    """The uncompressed contents, and their file name."""
    check_size(path.stat().st_size, path)
    with _open_stream(path) as (stream, name):
        if path.is_file() and path.suffix.lower() not in _DECOMPRESSORS:  # the size is checked already
            return stream.read(), name
        blocks, byte_count = [], 0
        while block := stream.read(_BLOCK_BYTES):
            check_size(byte_count := byte_count + len(block), path)
            blocks.append(block)
            if byte_count > _MAX_SINGLE_PASS_BYTES and path.is_file():  # a pipe cannot be read again
                blocks.clear()
    if blocks or not byte_count:
        return b"".join(blocks), name
    with _open_stream(path) as (stream, name):
        return stream.read(byte_count), name


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.\w", name)]
            if len(names) != 1:
                raise InputError(f"{path} must contain 1 file, but contains {len(names)}. Extract the table.")
            check_size(archive.getinfo(names[0]).file_size, path)
            with archive.open(names[0]) as stream:
                yield stream, names[0]
    elif ".tar" in path.suffixes or suffix in (".tgz", ".7z", ".rar"):
        raise InputError(f"{path} is an archive. Extract it, and pass the path of the table file.")
    else:
        with _DECOMPRESSORS[suffix](path) if suffix in _DECOMPRESSORS else path.open("rb") as stream:
            yield stream, path.stem if suffix in _DECOMPRESSORS else path.name
