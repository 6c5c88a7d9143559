"""Run a command, and print its wall time and the peak memory of all its processes together.

python benchmarks/footprint.py mi-dask sr --patches 5e6
"""

import contextlib
import subprocess
import sys
import time

import psutil


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            total += process.memory_info().rss
    return total


def main(command: list[str]) -> int:
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command)
    while process.poll() is None:
        peak = max(peak, resident_bytes(process))
        with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(0.2)
    print(f"{time.perf_counter() - started:.0f} s, at most {peak / 1e9:.2f} GB")
    return int(process.returncode)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
