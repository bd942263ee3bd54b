"""Other libraries' SDDMM and SpMM, each in its best form: formats built once, and its fastest index type."""

import importlib.util
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from getm_scale.csr import Csr
from getm_scale.errors import import_extra


class Peer(ABC):
    """One library, bound to one pattern. Values are in the order of the pattern's entries."""

    package = "torch"
    devices: tuple[str, ...] = ("cpu", "cuda")

    def __init__(self, pattern: Csr) -> None:
        self.pattern = pattern
        self._recorded: dict[Tensor, tuple[Tensor, Tensor]] = {}

    @abstractmethod
    def spmm(self, values: Tensor, dense: Tensor) -> Tensor: ...

    def sddmm(self, left: Tensor, right: Tensor) -> Tensor:
        """A library with no SDDMM of its own has one in its SpMM's gradient to the values. Only that part repeats."""
        if right not in self._recorded:
            values = right.new_ones(self.pattern.n_entries, requires_grad=True)
            self._recorded = {right: (self.spmm(values, right), values)}
        return torch.autograd.grad(*self._recorded[right], left, retain_graph=True)[0]


class TorchCsr(Peer):
    """``torch.sparse.sampled_addmm`` and the CSR product: MKL on CPUs and cuSPARSE on GPUs."""

    def __init__(self, pattern: Csr) -> None:
        super().__init__(pattern)
        self._indptr = pattern.indptr.int()
        self._zeros = self._matrix(torch.zeros(pattern.n_entries, device=pattern.device))

    def _matrix(self, values: Tensor) -> Tensor:
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            return torch.sparse_csr_tensor(
                self._indptr, self.pattern.indices, values, self.pattern.shape, check_invariants=False
            )

    def spmm(self, values: Tensor, dense: Tensor) -> Tensor:
        return self._matrix(values) @ dense

    def sddmm(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(self._zeros, left, right.T, beta=0).values()


class EmbeddingBag(Peer):
    def __init__(self, pattern: Csr) -> None:
        super().__init__(pattern)
        self._offsets = pattern.indptr.int()

    def spmm(self, values: Tensor, dense: Tensor) -> Tensor:
        return torch.nn.functional.embedding_bag(
            self.pattern.indices, dense, self._offsets, mode="sum", per_sample_weights=values, include_last_offset=True
        )


class Dgl(Peer):
    package = "dgl"
    devices = ("cpu",)  # the wheel of the dgl extra

    def __init__(self, pattern: Csr) -> None:
        super().__init__(pattern)
        dgl = import_extra("dgl", "dgl")
        # Messages go from source to destination, so a row is a destination and its columns are the sources.
        compressed = (pattern.indptr.int(), pattern.indices, pattern.indices[:0])
        self._ops, self._graph = dgl.ops, dgl.graph(("csc", compressed), num_nodes=pattern.n_rows)
        self._graph.create_formats_()

    def spmm(self, values: Tensor, dense: Tensor) -> Tensor:
        return self._ops.u_mul_e_sum(self._graph, dense, values[:, None])

    def sddmm(self, left: Tensor, right: Tensor) -> Tensor:
        return self._ops.u_dot_v(self._graph, right, left)[:, 0]


class TorchSparse(Peer):
    package = "torch_sparse"

    def __init__(self, pattern: Csr) -> None:
        super().__init__(pattern)
        parts = {"row": pattern.entry_rows().long(), "rowptr": pattern.indptr, "col": pattern.indices.long()}
        library = import_extra("torch_sparse", "torch-sparse")
        self._matrix = library.SparseTensor(**parts, sparse_sizes=pattern.shape, is_sorted=True, trust_data=True)

    def spmm(self, values: Tensor, dense: Tensor) -> Tensor:
        return self._matrix.set_value(values, layout="coo").matmul(dense)


def _gather_dot(rows: Tensor, columns: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return (left[rows] * right[columns]).sum(1)


def _gather_sum(rows: Tensor, columns: Tensor, values: Tensor, dense: Tensor) -> Tensor:
    return torch.zeros_like(dense).index_add_(0, rows, values[:, None] * dense[columns])


class EagerGather(Peer):
    """Indexing, which builds arrays of entries × width."""

    devices = ("cuda",)

    def __init__(self, pattern: Csr) -> None:
        super().__init__(pattern)
        self._pairs = pattern.entry_rows(), pattern.indices
        self._dot: Callable[..., Tensor] = _gather_dot
        self._sum: Callable[..., Tensor] = _gather_sum

    def spmm(self, values: Tensor, dense: Tensor) -> Tensor:
        return self._sum(*self._pairs, values, dense)

    def sddmm(self, left: Tensor, right: Tensor) -> Tensor:
        return self._dot(*self._pairs, left, right)


class CompiledGather(EagerGather):
    def __init__(self, pattern: Csr) -> None:
        super().__init__(pattern)
        torch.compiler.reset()  # or else, after eight shapes, it would fall back to eager code
        self._dot, self._sum = torch.compile(_gather_dot, dynamic=False), torch.compile(_gather_sum, dynamic=False)


PEERS: dict[str, type[Peer]] = {
    "torch-csr": TorchCsr,
    "embedding-bag": EmbeddingBag,
    "dgl": Dgl,
    "torch-sparse": TorchSparse,
    "gather": EagerGather,
    "compiled-gather": CompiledGather,
}


def installed_peers(device: torch.device) -> list[str]:
    usable = {name: peer.package for name, peer in PEERS.items() if device.type in peer.devices}
    return [name for name, package in usable.items() if importlib.util.find_spec(package)]
