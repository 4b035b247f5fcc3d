"""Runs torch_step.py for the benchmarks, with PyTorch's best settings."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from program import output_of

TORCH_STEP = [sys.executable, str(Path(__file__).resolve().with_name("torch_step.py"))]
# These spare PyTorch its page faults and give it huge pages. They raise its peak, so they are set
# only to measure speed.
TUNED_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "100000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# Batch norm is folded into weights that are packed once, and no Python runs between the kernels.
FROZEN = {"TORCHINDUCTOR_FREEZING": "1", "TORCHINDUCTOR_CPP_WRAPPER": "1"}


def untuned_step(flags: str) -> dict[str, float]:
    result: dict[str, float] = json.loads(output_of([*TORCH_STEP, *flags.split()], {}))
    return result


@contextmanager
def warm_peer(flags: str, environment: Mapping[str, str]) -> Iterator[Callable[[], float]]:
    """Gives a function that measures samples per second, in a process that compiles only once."""
    settings = {**os.environ, **TUNED_MALLOC, **environment}
    if "--inference" in flags:
        settings |= FROZEN
    command = [*TORCH_STEP, *flags.split(), "--on-demand"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=settings, stdin=pipe, stdout=pipe, text=True) as process:

        def reply() -> str:
            if process.stdout and (line := process.stdout.readline()):
                return str(line)
            raise SystemExit(f"PyTorch failed on: {flags}")

        def measure() -> float:
            print(file=process.stdin, flush=True)
            return float(json.loads(reply())["samples_per_sec"])

        reply()
        yield measure
