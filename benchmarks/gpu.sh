#!/usr/bin/env bash
# The GPU tests, the kernel table and the million-node fit, on data that it simulates itself.
# Each part has a time limit, and together they stay under 8 minutes. The figures land in the folder given.
set -uo pipefail
out=$(realpath -m "${1:-gpu-results}")
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}

"$python" -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)' 2>/dev/null ||
    { echo "gpu.sh: torch sees no CUDA device" >&2; exit 1; }
mkdir -p "$out"
GETM_BENCHMARK_DATA=$(mktemp -d)
export GETM_BENCHMARK_DATA
trap 'rm -rf "$GETM_BENCHMARK_DATA"' EXIT

status=0
part() {
    local name=$1 seconds=$2
    shift 2
    timeout "$seconds" "$python" -m pytest -q "$@" 2>&1 | tee "$out/$name.txt" || { echo "gpu.sh: $name failed" >&2; status=1; }
}
part tests 200 tests/test_ops.py tests/test_samplers.py tests/test_getm_backends.py tests/test_vgraph*.py -k 'cuda or gpu'
part kernels 140 benchmarks/test_kernels.py --benchmark-quiet
# The smaller graph goes first, and takes most of the compiling.
part fit 130 benchmarks/test_fit.py -s -k test_planted --benchmark-json "$out/fit.json"
exit $status
