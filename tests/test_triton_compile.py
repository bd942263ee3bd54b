"""The Triton kernels compile for real GPUs, with wide loads and no spills. No GPU is needed.

Run this file as a script, with compute capabilities as arguments, to print what the compiler made of each kernel.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

from getm_scale.csr import Csr
from getm_scale.kernels.backend import PairSide

triton = pytest.importorskip("triton")

POINTERS = {
    torch.float32: "*fp32",
    torch.float64: "*fp64",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
}


def describe(kernel, arguments, constants, capability):
    """Compile one launch as Triton would for tensors fresh from the allocator, which are aligned to 16 bytes."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    options = {"num_warps": constants.pop("num_warps", 4), "enable_fp_fusion": True}
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    constants = constants | {name: None for name, value in given.items() if value is None}
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
    signature = dict.fromkeys(kernel.arg_names, "i32") | dict.fromkeys(constants, "constexpr")
    signature |= {name: POINTERS[value.dtype] for name, value in tensors.items()}
    aligned = {(kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in tensors}
    source, target = ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", capability, 32)
    code = triton.compile(source, target=target, options=options).asm
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(code["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    wide_load = r"ld\.global\S*\.(?:v4\.b32|v2\.b64)|cp\.async\.c[ag]\.shared\.global[^;]*0x10"
    return {
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "wide_loads": len(re.findall(wide_load, code["ptx"])),
        "tensor_cores": "mma" in code["ptx"],
    }


def compile_kernels(capability):
    """Call the back end with its launcher swapped for the compiler, so that its own tile sizes are what is checked."""
    from getm_scale.kernels import triton_backend as backend

    launches = []
    backend.launch = lambda kernel, grid, *arguments, **constants: launches.append((kernel, arguments, constants))
    matrix = Csr(torch.arange(3), torch.zeros(2, dtype=torch.int32), 2, torch.ones(2))
    rows, narrow, wide = torch.ones(2, 128), torch.ones(2, 16), torch.ones(2, 512)
    side, double_side = (PairSide(table, table[:, 0], torch.arange(2)) for table in (rows, rows.double()))
    calls = {
        "entry rows": lambda: backend._entry_rows(matrix),
        "sparse row dot": lambda: backend.sparse_row_dot(matrix, matrix, matrix.with_values(None), torch.float32),
        "sddmm 128": lambda: backend.sddmm(matrix, rows, rows),
        "sddmm 128 bfloat16": lambda: backend.sddmm(matrix, rows.bfloat16(), rows.bfloat16()),
        "spmm 512": lambda: backend.spmm(matrix, wide),
        "two transposed products 128": lambda: backend.spmm_transposed(matrix, rows, (matrix.values, rows)),
        "masked product 128": lambda: backend.masked_product(matrix, rows, rows, rows),
        "masked product 128, table 16": lambda: backend.masked_product(matrix, rows, rows, narrow),
        "text loss 16": lambda: backend.count_ratios(matrix, narrow, narrow),
        "all pairs 128": lambda: backend.softplus_sum(side, side, True),
        "all pairs 128 float64": lambda: backend.softplus_sum(double_side, double_side, True),
    }
    for name, call in calls.items():
        call()
        yield {"kernel": name, "sm": capability, **describe(*launches[-1], capability)}


@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile_with_wide_loads_and_no_spills(capability):
    # A process that has run the interpreter cannot compile.
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, __file__, str(capability)], env=environment, text=True)
    reports = {report["kernel"]: report for report in map(json.loads, output.splitlines())}
    assert reports["all pairs 128"]["tensor_cores"]
    for name, report in reports.items():
        assert report["spilled_bytes"] == 0, report
        assert report["registers"] <= (255 if name.startswith("all pairs") else 128), report
        assert report["wide_loads"] > 0 or name in ("entry rows", "sparse row dot"), report


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        for kernel_report in compile_kernels(int(argument)):
            print(json.dumps(kernel_report), flush=True)
