"""Measures a ResNet training step in Stretto and in PyTorch by turns, and prints a table.

Run it with a Python that has `torch`, on a machine that is doing nothing else.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# These spare PyTorch its page faults, but raise its peak, so they are set only to measure speed.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "100000000000"}


@dataclass(frozen=True)
class Measure:
    title: str
    key: str
    batch_size: int
    steps: int
    rounds: int
    peer_environment: dict[str, str] = field(default_factory=dict)


def run(command: list[str], environment: dict[str, str]) -> dict[str, Any]:
    finished = subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True
    )
    result: dict[str, Any] = json.loads(finished.stdout)
    return result


def spread(values: list[float], digits: int) -> str:
    low, median, high = min(values), statistics.median(values), max(values)
    return f"{median:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def compare(measure: Measure, stretto: Path, model: str, descriptions: set[str]) -> str:
    flags = f"--model {model} --batch-size {measure.batch_size} --steps {measure.steps}".split()
    flags += ["--warmup-steps", "2"]
    ours, theirs = [], []
    for _ in range(measure.rounds):
        ours.append(run([str(stretto), "bench", "step", "--device", "cpu", *flags], {}))
        peer = [sys.executable, str(HERE / "torch_step.py"), *flags]
        theirs.append(run(peer, measure.peer_environment))
    descriptions.update(result["device"] for result in ours + theirs)
    own, other = ([result[measure.key] for result in side] for side in (ours, theirs))
    ratios = [a / b for a, b in zip(own, other, strict=True)]
    title = f"{measure.title}, batch {measure.batch_size}"
    return f"| {title} | {spread(own, 0)} | {spread(other, 0)} | {spread(ratios, 2)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stretto", type=Path, default=HERE / "../../build/release/bin/stretto")
    parser.add_argument("--model", default="resnet_56")
    parser.add_argument("--rounds", type=int, default=7, help="at batch 128; a third as many above")
    arguments = parser.parse_args()

    few = max(1, (arguments.rounds + 2) // 3)
    measures = [
        Measure("Images per second", "samples_per_sec", 128, 12, arguments.rounds, TUNED_MALLOC),
        Measure("Images per second", "samples_per_sec", 1024, 3, few, TUNED_MALLOC),
        Measure("Peak resident MiB", "peak_rss_mb", 128, 1, few),
        Measure("Peak resident MiB", "peak_rss_mb", 1024, 1, few),
    ]
    descriptions: set[str] = set()
    print(f"| {arguments.model} | Stretto | PyTorch | Ratio |\n|---|---|---|---|")
    for measure in measures:
        print(compare(measure, arguments.stretto, arguments.model, descriptions), flush=True)
    print("", *sorted(descriptions), sep="\n")


if __name__ == "__main__":
    main()
