"""Runs the `stretto` program for the benchmarks, on the CPU."""

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BUILT = Path(__file__).resolve().parents[2] / "build/release/bin/stretto"


@dataclass(frozen=True)
class Run:
    """What `stretto train` left."""

    rows: list[dict[str, float]]
    log: str


@dataclass(frozen=True)
class Training:
    """A `stretto train` that is still going."""

    process: subprocess.Popen[bytes]
    metrics: Path
    log: Path

    def wait_for_batches(self, count: int) -> None:
        while not self.metrics.exists() or self.metrics.read_bytes().count(b"\n") < count:
            if self.process.poll() is not None:
                raise SystemExit(self.log.read_text())
            time.sleep(0.005 if count == 1 else 0.5)

    def resident_kibibytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


@dataclass(frozen=True)
class Program:
    path: Path
    launcher: tuple[str, ...] = ()

    def step(self, flags: str, environment: Mapping[str, str] | None = None) -> dict[str, float]:
        command = [str(self.path), "bench", "step", "--device", "cpu", *flags.split()]
        result: dict[str, float] = json.loads(output_of(command, environment or {}))
        return result

    def train_command(self, recipe: str, directory: Path, *arguments: str) -> list[str]:
        start = [str(self.path), "train", "-f", recipe, "--run-dir", str(directory)]
        return [*self.launcher, *start, "device=cpu", *arguments]

    def train(self, recipe: str, *arguments: str) -> Run:
        with tempfile.TemporaryDirectory() as directory:
            command = self.train_command(recipe, Path(directory), *arguments)
            finished = subprocess.run(command, capture_output=True, text=True)
            if finished.returncode != 0:
                raise SystemExit(finished.stderr)
            lines = Path(directory, "metrics.jsonl").read_text().splitlines()
        return Run([json.loads(line) for line in lines], finished.stderr)

    @contextmanager
    def training(self, recipe: str, *arguments: str) -> Iterator[Training]:
        with tempfile.TemporaryDirectory() as directory:
            run, log = Path(directory, "run"), Path(directory, "log")
            command = self.train_command(recipe, run, *arguments)
            with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
                try:
                    yield Training(process, run / "metrics.jsonl", log)
                finally:
                    process.kill()

    def describe(self) -> str:
        return str(self.step("--model mnist_classifier --batch-size 2 --steps 1")["device"])


def output_of(command: list[str], environment: Mapping[str, str]) -> str:
    return subprocess.check_output(command, env={**os.environ, **environment}, text=True)


def spread(values: list[float], digits: int) -> str:
    """The median, and the range if there is one."""
    low, median, high = (
        f"{value:,.{digits}f}" for value in (min(values), statistics.median(values), max(values))
    )
    return median if low == high else f"{median} ({low} to {high})"
