"""Choosing a back end, bad arguments, and what the CPU back end promises about threads, files and its cache."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.errors import InputError
from getm_scale.kernels import buffers, numba_backend, threads, torch_backend
from getm_scale.ops.backends import select_backend

CPU = torch.device("cpu")
MATRIX = Csr(torch.tensor([0, 2, 3]), torch.tensor([0, 2, 1], dtype=torch.int32), 3)
TWO, THREE, PAIRS = torch.ones(2, 4), torch.ones(3, 4), torch.tensor([0, 1])


def run_python(code, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.run([sys.executable, "-c", code], env=environment, text=True, capture_output=True)


def test_the_keyword_beats_the_block_which_beats_the_device():
    with ops.use_backend("torch"):
        assert select_backend(None, CPU) is torch_backend
        assert select_backend("numba", CPU) is numba_backend
        with ops.use_backend(None):
            assert select_backend(None, CPU) is numba_backend
    assert select_backend(None, CPU) is numba_backend
    assert select_backend(None, torch.device("meta")) is torch_backend


def test_a_back_end_that_cannot_run_raises():
    with pytest.raises(InputError, match="unknown back end"), ops.use_backend("cuda"):
        pass
    with pytest.raises(InputError, match="needs CPU tensors"):
        ops.spmm(MATRIX.to("meta"), THREE.to("meta"), backend="numba")


def test_triton_refuses_cpu_tensors_outside_its_interpreter(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(InputError, match="needs CUDA tensors"):
        ops.spmm(MATRIX, THREE, backend="triton")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.sddmm(MATRIX, THREE, THREE), r"left must have shape \(2, any\)"),
        (lambda: ops.sddmm(MATRIX, TWO, THREE[:, :3]), r"right must have shape \(3, 4\)"),
        (lambda: ops.sddmm(MATRIX, TWO, THREE.to("meta")), "right is on meta"),
        (lambda: ops.spmm(MATRIX, THREE[:, 0]), "dense must have shape"),
        (lambda: ops.spmm(MATRIX, THREE[:, :0]), "at least one column"),
        (lambda: ops.spmm(MATRIX, THREE.half()), "must be float32"),
        (lambda: ops.spmm(MATRIX.with_values(torch.ones(2)), THREE), "values must have shape"),
        (lambda: ops.spmm(Csr(MATRIX.indptr, MATRIX.indices.long(), 3), THREE), "int32 columns"),
        (lambda: ops.spmm_transposed(MATRIX, THREE), "dense must have shape"),
        (lambda: ops.masked_product(MATRIX, TWO, THREE, TWO), "table must have shape"),
        (lambda: ops.pair_dot(PAIRS, PAIRS[:1], TWO, THREE), "columns must have shape"),
        (lambda: ops.pair_dot(PAIRS + 1, PAIRS, TWO, THREE), "rows must lie between 0 and 1"),
        (lambda: ops.pair_dot(PAIRS, PAIRS - 1, TWO, THREE), "columns must lie between"),
        (lambda: ops.pair_dot(PAIRS.float(), PAIRS, TWO, THREE), "int32 or int64"),
        (lambda: ops.sparse_row_dot(MATRIX, MATRIX, MATRIX), "cannot pair rows"),
        (lambda: ops.text_loss(MATRIX, TWO, THREE.T), "word_topics must have shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_float32_values_meet_float64_tables_in_float64():
    out = ops.spmm(MATRIX.with_values(torch.full((3,), 0.5)), THREE.double() / 3)
    assert out[:, 0].tolist() == [1 / 3, 1 / 6]


def test_read_only_memory_maps(tmp_path):
    np.save(tmp_path / "table.npy", THREE.numpy())
    with pytest.warns(UserWarning, match="not writable"):
        torch.set_warn_always(True)
        table = torch.from_numpy(np.load(tmp_path / "table.npy", mmap_mode="r"))
        torch.set_warn_always(False)
    assert ops.sddmm(MATRIX, TWO, table).tolist() == [4, 4, 4]


def test_large_outputs_are_aligned_and_can_be_changed_in_place():
    n_rows = 70_000
    identity = Csr(torch.arange(n_rows + 1), torch.arange(n_rows, dtype=torch.int32), n_rows)
    dense = torch.randn(n_rows, 16, requires_grad=True)
    out = ops.spmm(identity, dense)
    assert out.data_ptr() % buffers.CACHE_LINE == 0
    out.relu_().sum().backward()
    assert torch.equal(dense.grad, (dense > 0).float())


def test_a_buffer_is_reused_only_after_its_last_view_has_gone():
    buffers.spare_buffers.clear()
    view = buffers.allocate(1 << 18, dtype=torch.float32).fill_(1)[:9].numpy()
    address = view.ctypes.data
    other = buffers.allocate(1 << 18, dtype=torch.float32)
    assert other.data_ptr() != address
    del view
    reused = buffers.allocate(1 << 18, dtype=torch.float32, zeroed=True)
    assert reused.data_ptr() == address
    assert not reused.any()


def test_spare_buffers_stay_within_their_limit(monkeypatch):
    monkeypatch.setattr(buffers, "SPARE_BYTES", 3_000_000)
    outputs = [buffers.allocate(1 << 18, dtype=torch.float32) for _ in range(5)]
    outputs.clear()
    assert 0 < sum(map(len, buffers.spare_buffers)) <= 3_000_000


@pytest.mark.parametrize("n_columns", [300, 90_000], ids=["into copies", "into owned rows"])
def test_scattered_sums_are_the_same_from_run_to_run(monkeypatch, n_columns):
    columns = (torch.rand(200_000) ** 4 * n_columns).int()
    matrix = Csr(torch.arange(0, 200_001, 100), columns, n_columns, torch.randn(200_000))
    dense = torch.randn(2000, 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    first, *others = (ops.spmm_transposed(matrix, dense) for _ in range(5))
    assert all(torch.equal(other, first) for other in others)


@threads.kernel
def fail_in_last_part(part, n_parts):
    if part == n_parts - 1:
        raise ValueError


@pytest.mark.parametrize("n_parts", [1, 3])
def test_an_error_in_one_part_reaches_the_caller(n_parts):
    with pytest.raises(RuntimeError, match="fail_in_last_part"):
        threads.launch(fail_in_last_part, n_parts)


def test_a_second_process_compiles_nothing_and_keeps_torchs_thread_count():
    code = """
import torch
from getm_scale import ops
from getm_scale.csr import Csr
from getm_scale.kernels import numba_gather, threads
torch.set_num_threads(2)
ops.sddmm(Csr(torch.arange(100_001), torch.zeros(100_000).int(), 1), torch.ones(100_000, 16), torch.ones(1, 16))
print(torch.get_num_threads(), sum(numba_gather.sddmm.stats.cache_hits.values()), threads._parallel_loop().cache_hits)
"""
    run_python(code, NUMBA_NUM_THREADS="3")
    second = run_python(code, NUMBA_NUM_THREADS="3")
    assert second.stdout.split() == ["2", "1", "1"], second.stderr


def test_kernels_on_a_processor_without_wide_registers(tmp_path):
    code = "import pytest, sys; sys.exit(pytest.main([{!r}, '-k', 'numba and ((sddmm and 37) or (partners and 130))']))"
    suite = __file__.replace("_backends", "")
    result = run_python(code.format(suite), NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert result.returncode == 0, result.stdout
