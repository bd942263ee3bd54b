"""Run a command, then print its seconds and peak GB on a last line.

This is a process of its own because, on Linux, a child's peak starts from that of its parent.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\n{time.perf_counter() - started} {peak / 1e9}", end="")
