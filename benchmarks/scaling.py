"""Time and memory of preparing and fitting a large planted graph, in one process or under torchrun. Linux only.

    python benchmarks/scaling.py DATA WORK --cap-gb 12     # prepare, then fit on all cores
    python benchmarks/scaling.py DATA WORK --ranks 1 2     # fit with one thread a rank

DATA holds nodes.parquet, with a column ``label``, and edges.parquet. The graph and the runs are written to WORK.
"""

import argparse
import json
import os
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

SAMPLE_SECONDS = 0.1


def anonymous_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        memory = process.memory_info()
        return memory.rss - memory.shared  # RssAnon
    return 0


def measure(command: list[Any], cap_gb: float | None, **environment: str) -> dict[str, float]:
    """The command's wall time, and the most anonymous memory that any one of its processes was seen to hold."""

    def limit() -> None:
        if cap_gb:
            resource.setrlimit(resource.RLIMIT_DATA, (int(cap_gb * 1e9),) * 2)

    started, peak, family = time.perf_counter(), 0, []
    job = psutil.Popen([sys.executable, *map(str, command)], env=os.environ | environment, preexec_fn=limit)
    while job.poll() is None:
        family = [job, *job.children()] if time.perf_counter() - started < 10 else family
        peak = max(peak, *map(anonymous_bytes, family))
        time.sleep(SAMPLE_SECONDS)
    if job.returncode:
        sys.exit(job.returncode)
    return {"seconds": round(time.perf_counter() - started, 1), "anonymous_gb": round(peak / 1e9, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cap-gb", type=float, help="RLIMIT_DATA of each process")
    parser.add_argument("--ranks", type=int, nargs="+", help="numbers of one-thread ranks to compare")
    parser.add_argument("--fit", default="fit --clusters 20", help="the command and its options (default: %(default)s)")
    args = parser.parse_args()
    graph, run, quietly = args.work / "graph", args.work / "run", ["--overwrite", "--quiet"]

    if not graph.exists():
        files = ["--nodes", args.data / "nodes.parquet", "--edges", args.data / "edges.parquet", "--labels", "label"]
        cost = measure(["-m", "getm_scale", "prepare", *files, "--out", graph, *quietly], args.cap_gb)
        disk = {path.name: path.stat().st_size for path in graph.glob("[!.]*")}
        print(json.dumps({"command": "prepare", **cost, "bytes": disk}), flush=True)
    fit = ["-m", "getm_scale", *args.fit.split(), "--graph", graph, "--out", run, *quietly]
    for count in args.ranks or [None]:
        if count:
            torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", count, "--master-addr", "127.0.0.1"]
            cost = measure([*torchrun, *fit], args.cap_gb, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
        else:
            cost = measure(fit, args.cap_gb)
        metrics = json.loads((run / "metrics.json").read_text())
        scores = {name: round(metrics[name], 4) for name in ("nmi", "start_nmi", "modularity") if name in metrics}
        stages = {"in_stages": round(sum(metrics["seconds"].values()), 1), "stages": metrics["seconds"]}
        print(json.dumps({"command": args.fit, "ranks": count, **cost, **scores, **stages}), flush=True)


if __name__ == "__main__":
    main()
