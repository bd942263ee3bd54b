"""The versioned format of everything we store: tensors in safetensors, the rest in JSON, never pickle."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from getm_scale.errors import InputError

FORMAT_VERSION = 1


def checksum(tensors: Iterable[Tensor]) -> int:
    total = 0
    for tensor in tensors:
        if tensor.numel():
            total = zlib.crc32(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def digest(content: Any) -> str:
    """A checksum of JSON values."""
    return str(zlib.crc32(json.dumps(content, sort_keys=True).encode()))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """Write one safetensors file, whose header carries ``facts``, the format version and a checksum."""
    ordered = {name: tensors[name].detach().cpu().contiguous() for name in sorted(tensors)}
    text = json.dumps(facts)
    header = {"format_version": str(FORMAT_VERSION), "facts": text, "checksum": _seal(ordered, text)}
    try:
        safetensors.torch.save_file(ordered, path, header)
    except safetensors.SafetensorError as error:  # how it reports a full disk
        raise OSError(f"cannot write {path}: {error}") from error


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, on the CPU, and the facts of a file from ``write_tensors``."""
    with _opened(path) as (file, header):
        tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
    if header.get("checksum") != _seal(tensors, header.get("facts", "")):
        raise InputError(f"{path} is damaged: its checksum does not match")
    return tensors, json.loads(header["facts"])


def read_facts(path: Path) -> dict[str, Any]:
    """The facts alone, unchecked."""
    with _opened(path) as (_, header):
        return json.loads(header["facts"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, str]]]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
            check_version(path, header.get("format_version"))
            yield file, header
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_version(path, content.pop("format_version", None))
    return content


def check_version(path: Path, version: object) -> None:
    if not str(version).isdecimal():
        raise InputError(f"{path} is damaged: it has no format version")
    if int(str(version)) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, newer than this release's {FORMAT_VERSION}: upgrade getm-scale")


def _seal(tensors: Mapping[str, Tensor], facts: str) -> str:
    return str(zlib.crc32(facts.encode(), checksum(tensors.values())))
