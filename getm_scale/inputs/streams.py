"""Open files, compressed or not, and turn the libraries' errors into one line that names the file."""

from __future__ import annotations

import codecs
import csv
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from xml.parsers.expat import ExpatError

import pyarrow as pa
import pyarrow.compute as pc

from getm_scale.errors import GetmError, InputError

BATCH_BYTES = 4 << 20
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
    ExpatError,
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
    try:
        is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
    except LookupError as error:
        raise InputError(f"--encoding {encoding}: no such encoding; try utf-8, cp1252 or utf-16") from error
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if is_utf8 else encoding, newline="")


class Lines:
    """A text's lines, singly or in blocks. A line past the limit is refused before it fills the memory."""

    def __init__(self, path: Path, text: TextIO) -> None:
        self.path, self.text, self.n_read = path, text, 0

    def line(self) -> str:
        """The next line with its end, or nothing at the end of the file."""
        line = self.text.readline(MAX_RECORD_BYTES + 1)
        self.n_read += bool(line)
        if len(line) > MAX_RECORD_BYTES:
            raise InputError(
                f"{self.path}: line {self.n_read:,} is past the limit of {MAX_RECORD_BYTES >> 20} MB: shorten it"
            )
        return line

    def block(self) -> str:
        """About ``BATCH_BYTES`` of whole lines."""
        block = self.text.read(BATCH_BYTES)
        self.n_read += block.count("\n") or block.count("\r")
        return block + self.line()


@contextmanager
def open_lines(path: Path, encoding: str, n_skipped: int = 0) -> Iterator[Lines]:
    with open_text(path, encoding) as text:
        lines = Lines(path, text)
        for _ in range(n_skipped):
            lines.line()
        yield lines


def read_blocks(path: Path, encoding: str, n_skipped: int = 0) -> Iterator[tuple[int, str]]:
    """Blocks of whole lines, each with the number of its first."""
    with open_lines(path, encoding, n_skipped) as lines:
        while (numbered := (lines.n_read + 1, lines.block()))[1]:
            yield numbered


def split_lines(block: str) -> pa.Array:
    """The lines without the space around them. Empty ones stay, so that the others keep their numbers."""
    return pc.ascii_trim_whitespace(pc.split_pattern(pa.array([block]), "\n" if "\n" in block else "\r").flatten())


def first_lines(path: Path, encoding: str) -> list[str]:
    """Enough of a file to tell its layout."""
    sample, n_characters = [], 0
    with open_lines(path, encoding) as lines:
        for line in iter(lines.line, ""):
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
