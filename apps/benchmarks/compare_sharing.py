"""Measures what a training step keeps of its speed beside a second one, and prints a table.

Both use every core. With --baseline, another build is timed alone too, by turns with this one.
Run it on a machine that is otherwise idle.
"""

import argparse
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from program import BUILT, Program, spread

WORK = {
    "ResNet-56, batch 128": "--model resnet_56 --batch-size 128 --steps 30",
    "MNIST classifier, batch 128": "--model mnist_classifier --batch-size 128 --steps 600",
}


def speed(program: Program, flags: str) -> float:
    return program.step(flags)["samples_per_sec"]


def slower_of_two(program: Program, flags: str) -> float:
    with ThreadPoolExecutor(2) as pool:
        return min(pool.map(speed, [program] * 2, [flags] * 2))


def row(program: Program, baseline: Program | None, flags: str, rounds: int) -> list[str]:
    alone: list[float] = []
    together: list[float] = []
    before: list[float] = []
    for _ in range(rounds):
        if baseline:
            before.append(speed(baseline, flags))
        alone.append(speed(program, flags))
        together.append(slower_of_two(program, flags))
    usual = statistics.median(alone)
    cells = [spread(alone, 0), spread(together, 0), f"{statistics.median(together) / usual:.2f}"]
    if before:
        cells += [spread(before, 0), f"{usual / statistics.median(before):.3f}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stretto", type=Path, default=BUILT)
    parser.add_argument("--baseline", type=Path, help="another build of the program")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for variable in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        os.environ.pop(variable, None)
    program = Program(arguments.stretto.resolve())
    baseline = Program(arguments.baseline.resolve()) if arguments.baseline else None
    titles = ["Samples per second", "Alone", "The slower of two", "Share kept"]
    if baseline:
        titles += ["Baseline alone", "Ratio to it"]
    print(program.describe())
    print("|", " | ".join(titles), "|")
    print("|---" * len(titles) + "|")
    for title, flags in WORK.items():
        cells = row(program, baseline, flags, arguments.rounds)
        print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
