"""Sharing one fit among the processes that torchrun starts. This is the only module that uses torch.distributed.

Outside ``joined`` there is one rank, and every function hands back what it was given, so models are written once.
Every rank must make the same calls in the same order.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from getm_scale.errors import GetmError, InputError
from getm_scale.launch import TIMEOUT_SECONDS, launched, launched_here
from getm_scale.ops import new_table

Value = TypeVar("Value")

MOST_RANKS = 32  # each needs a column of the narrowest table that is smoothed
BUCKET_ELEMENTS = 1 << 16  # smaller tensors travel together

_place: ContextVar[tuple[int, int]] = ContextVar("rank_and_count", default=(0, 1))


@contextmanager
def joined(timeout_seconds: float = TIMEOUT_SECONDS) -> Iterator[None]:
    """Under torchrun, share the fits inside the block among all its processes. Otherwise do nothing."""
    if launched() == 1:
        yield
        return
    if launched() > MOST_RANKS:
        raise InputError(f"a fit is shared among at most {MOST_RANKS} processes: start fewer, with more threads each")
    backend = "gloo"
    if torch.cuda.is_available() and dist.is_nccl_available() and launched_here() <= torch.cuda.device_count():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        backend = "cpu:gloo,cuda:nccl"
    with _talking():
        dist.init_process_group(backend, timeout=timedelta(seconds=timeout_seconds))
    token = _place.set((dist.get_rank(), dist.get_world_size()))
    try:
        yield
    finally:
        _place.reset(token)
        dist.destroy_process_group()


def index() -> int:
    return _place.get()[0]


def count() -> int:
    return _place.get()[1]


def refuse(what: str, reason: str) -> None:
    if count() > 1:
        raise InputError(f"{what} cannot be shared among processes, since {reason}: run it without torchrun")


def share(length: int, rank: int | None = None) -> slice:
    """This rank's part of ``length`` rows, columns or items; or another rank's."""
    rank = index() if rank is None else rank
    return slice(length * rank // count(), length * (rank + 1) // count())


def chunks(length: int, size: int) -> list[slice]:
    """This rank's ``share``, in pieces."""
    own = share(length)
    return [slice(start, min(start + size, own.stop)) for start in range(own.start, own.stop, size)]


def turns(items: Iterable[Value]) -> Iterator[Value]:
    """This rank's items, when the ranks take one each in turn."""
    return itertools.islice(items, index(), None, count())


def own_stream(generator: torch.Generator) -> torch.Generator:
    """A random stream that no other rank has. The given one stays in step on all ranks."""
    if count() == 1:
        return generator
    seeds = torch.randint(2**62, (count(),), generator=generator, device=generator.device)
    return torch.Generator(generator.device).manual_seed(int(seeds[index()]))


def total(tensor: Tensor) -> Tensor:
    """The sum over the ranks, in place and in the tensor's own precision."""
    if count() > 1:
        with _talking():
            dist.all_reduce(tensor)
    return tensor


def average(tensors: Iterable[Tensor]) -> None:
    """Replace tensors of one type by their means over the ranks."""
    if count() == 1:
        return
    large: list[Tensor] = []
    small: list[Tensor] = []
    for tensor in tensors:
        (large if tensor.numel() >= BUCKET_ELEMENTS and tensor.is_contiguous() else small).append(tensor)
    bucket = [torch.cat([tensor.flatten() for tensor in small])] if small else []
    with _talking():
        for work in [dist.all_reduce(tensor.div_(count()), async_op=True) for tensor in large + bucket]:
            work.wait()
    for tensor, mean in zip(small, bucket[0].split([tensor.numel() for tensor in small]) if small else (), strict=True):
        tensor.copy_(mean.view_as(tensor))


def complete(*tables: Tensor, indptr: Tensor | None = None) -> None:
    """Each rank has filled its ``share`` of the rows of these contiguous tables: fetch the rest, in place.

    With ``indptr``, the tables hold the entries of a sparse matrix, and it is that matrix's rows that are shared.
    """

    def part(table: Tensor, rank: int) -> Tensor:
        rows = share(len(table) if indptr is None else len(indptr) - 1, rank)
        return table[rows] if indptr is None else table[indptr[rows.start] : indptr[rows.stop]]

    if count() > 1:
        parts = [(part(table, rank), rank) for table in tables for rank in range(count())]
        with _talking():
            for work in [dist.broadcast(rows, rank, async_op=True) for rows, rank in parts if rows.numel()]:
                work.wait()


def fetch_rows(own_rows: Tensor, wanted: Tensor, length: int) -> Tensor:
    """``table[wanted]``, for a table of ``length`` rows of which each rank holds only its ``share``."""
    own = share(length)
    is_own = (wanted >= own.start) & (wanted < own.stop)
    found = own_rows.new_zeros(len(wanted), own_rows.shape[1])
    found[is_own] = own_rows[wanted[is_own] - own.start]
    return total(found)


def own_columns(table: Tensor) -> Tensor:
    """This rank's ``share`` of a table's columns. A sparse product treats each column apart, and needs no exchange."""
    columns = table[:, share(table.shape[1])]
    return table if count() == 1 else new_table(table, *columns.shape).copy_(columns)


def columns_to_rows(columns: Tensor, width: int) -> Tensor:
    """From this rank's ``share`` of a table's ``width`` columns to its share of the rows."""
    if count() == 1:
        return columns
    heights, widths = (
        [part.stop - part.start for part in (share(size, rank) for rank in range(count()))]
        for size in (len(columns), width)
    )
    height = heights[index()]
    sizes, received = [height * each for each in widths], new_table(columns, height * width)
    with _talking():
        dist.all_to_all_single(received, columns.flatten(), sizes, [each * columns.shape[1] for each in heights])
    parts = [part.view(height, each) for part, each in zip(received.split(sizes), widths, strict=True)]
    return torch.cat(parts, 1, out=new_table(columns, height, width))


def follow_first(tensors: Iterable[Tensor]) -> None:
    """Overwrite contiguous tensors with rank 0's. Machines round differently, and must not drift apart."""
    if count() > 1:
        with _talking():
            for tensor in tensors:
                if tensor.numel():
                    dist.broadcast(tensor.detach(), 0)


def from_first(compute: Callable[[], Value]) -> Value:
    """What ``compute`` returns on rank 0, which alone calls it."""
    return gather(compute() if index() == 0 else None)[0]


def gather(value: Any) -> list[Any]:
    """Every rank's value, in rank order. Tensors within it should be on the CPU."""
    values = [value] * count()
    if count() > 1:
        with _talking():
            dist.all_gather_object(values, value)
    return values


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise GetmError(f"lost touch with another process: start the job again with --resume ({cause})") from error
