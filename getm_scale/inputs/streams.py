"""Open files, compressed or not, and turn the libraries' errors into one line that names the file."""

from __future__ import annotations

import codecs
import csv
import io
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from getm_scale.errors import GetmError, InputError

MAX_RECORD_BYTES = 16 << 20  # one row of a CSV file, or one line of any text file
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RecursionError,
    pa.ArrowException,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report whatever goes wrong with a file as an ``InputError``."""
    try:
        yield
    except (GetmError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file") from error
    except PermissionError as error:
        raise InputError(f"{name}: no permission to read it") from error
    except UnicodeError as error:
        raise InputError(
            f"{name}: {_undecodable(error)}: save it as UTF-8, or pass --encoding (cp1252, utf-16…)"
        ) from error
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{name}: cannot be read; it may be damaged or cut short ({cause})") from error


def _undecodable(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return f"cannot be decoded ({error})"
    return f"the bytes {error.object[max(error.start - 12, 0) : error.end + 12]!r} are not {error.encoding} text"


def format_suffix(path: Path) -> str:
    """The suffix that tells the format: ``.csv`` for ``Nodes.CSV.gz``."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSIONS


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))


def open_text(path: Path, encoding: str) -> TextIO:
    """Text with its line ends as they are and without a byte-order mark."""
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if is_utf8(encoding) else encoding, newline="")


def is_utf8(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name.startswith("utf-8")
    except LookupError as error:
        raise InputError(f"--encoding {encoding}: no such encoding; try utf-8, cp1252 or utf-16") from error


def read_lines(path: Path, encoding: str) -> Generator[str, None, None]:
    """The lines of a file, with their ends. A line past the limit is refused before it fills the memory."""
    with open_text(path, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_BYTES + 1), ""), 1):
            if len(line) > MAX_RECORD_BYTES:
                raise InputError(
                    f"{path}: line {number:,} is past the limit of {MAX_RECORD_BYTES >> 20} MB: shorten it"
                )
            yield line


def first_lines(path: Path, encoding: str) -> list[str]:
    """Enough of a file to tell its layout."""
    sample, n_characters = [], 0
    with closing(read_lines(path, encoding)) as lines:
        for line in lines:
            sample.append(line)
            n_characters += len(line)
            if len(sample) >= 1000 or n_characters > 4 << 20:
                break
    return sample


def estimate_bytes(path: Path) -> int:
    """A low guess at a file's size once unpacked."""
    return path.stat().st_size * (2 if is_compressed(path) else 1)


def estimate_rows(path: Path, sample: list[str]) -> int:
    return estimate_bytes(path) * len(sample) // max(sum(len(line.encode()) for line in sample), 1)
