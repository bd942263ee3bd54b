"""Break the engine in one way at a time, in a copy, and see that the tests notice: python tests/mutations.py"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The file, the right text, the wrong text, and the tests that should fail.
MUTATIONS = {
    "a numba kernel's gradient": (
        "kernels/numba_scatter.py",
        "add_scaled(total, more_weights[entry], more)",
        "add_scaled(total, more_weights[entry], own)",
        "tests/test_ops.py -k masked",
    ),
    "the masked product's gradient to its values": (
        "getm_scale/ops/products.py",
        "to_values = dots * upstream_dots",
        "to_values = dots * weighted(upstream_dots)",
        "tests/test_ops.py -k masked",
    ),
    "the weight of a sampled link": (
        "samplers/pairs.py",
        "(span[:, 0] / per_node)",
        "(degrees[:, 0] / per_node)",
        "tests/test_samplers.py",
    ),
    "the weight of a partner": (
        "samplers/pairs.py",
        "n_nodes / count",
        "(n_nodes - 1) / count",
        "tests/test_samplers.py",
    ),
    "the M-step's variances": (
        "getm_scale/models/mixture.py",
        "self.means.square().sum(1)) / width",
        "self.means.square().sum(1)) / (width - 1)",
        "tests/test_mixture.py",
    ),
    "the factor P that Eq. 21 lacks": (
        "getm_scale/models/mixture.py",
        "means.shape[1] * log_variances.exp()",
        "log_variances.exp()",
        "tests/test_mixture.py",
    ),
}


def is_caught(file, right, wrong, tests):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder, "copy"), symlinks=True, ignore=shutil.ignore_patterns(".*"))
        source = (copy / file).read_text("utf-8")
        assert source.count(right) == 1, f"{file} has changed: update its mutation"
        (copy / file).write_text(source.replace(right, wrong), "utf-8")
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", *tests.split()]
        finished = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    print(*(line[:110] for line in finished.stdout.splitlines() if line.startswith("FAILED")), end=": ")
    return finished.returncode == 1


if __name__ == "__main__":
    missed = 0
    for name, mutation in MUTATIONS.items():
        caught = is_caught(*mutation)
        missed += not caught
        print("caught" if caught else "MISSED", name, flush=True)
    sys.exit(bool(missed))
