"""Measures the CPU's speed and memory, and prints the tables of performance.md.

Run it with a Python that has `torch`, `torchvision`, `timm` and `transformers`, on an idle machine.
"""

import argparse
import os
import re
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import own_rows
from program import BUILT, Program, spread
from step_rows import STEPS, memory_cells, speed_cells

Rows = dict[str, Callable[[], list[str]]]
"""By its title, how to get the rest of a row."""


def rows_beside_pytorch(program: Program) -> Rows:
    rows: Rows = {step.title: partial(speed_cells, program, step) for step in STEPS}
    return rows | {"Peak resident MiB, ResNet-56 at batch 1024": partial(memory_cells, program)}


def rows_alone(program: Program, cifar: Path | None, mnist: Path | None) -> Rows:
    def row(measure: Callable[[Program], list[float]]) -> Callable[[], list[str]]:
        return lambda: [spread(measure(program), 2)]

    def data_row(
        measure: Callable[[Program, Path], list[float]], data: Path | None, flag: str
    ) -> Callable[[], list[str]]:
        return lambda: [spread(measure(program, data), 2) if data else f"needs {flag}"]

    def threads(flags: str) -> Callable[[Program], list[float]]:
        return partial(own_rows.gain_from_two_threads, flags=flags)

    return {
        "The tutorial: the sped-up run's time over the baseline's": data_row(
            own_rows.tutorial_ratio, cifar, "--cifar"
        ),
        "Time in the trainer, the loader and logging, %": data_row(
            own_rows.trainer_percent, cifar, "--cifar"
        ),
        "Seconds from the start of the process to the end of a first MNIST step": data_row(
            own_rows.seconds_to_first_step, mnist, "--mnist"
        ),
        "The same, with the MNIST files unpacked beforehand": data_row(
            own_rows.seconds_to_first_step_unpacked, mnist, "--mnist"
        ),
        "Speed with `amp_bf16` over that with `fp32`": row(own_rows.bfloat16_ratio),
        "Time at batch 1,280 over that at 128": row(own_rows.tenfold_time),
        "Tensors' memory at batch 1,280 over that at 128": row(own_rows.tenfold_memory),
        "Resident memory after 2,100 batches over that after 100": data_row(
            own_rows.memory_growth, cifar, "--cifar"
        ),
        "Tensors' memory for a BERT row of 8,192 tokens over that for 2,048": row(
            own_rows.fourfold_length_memory
        ),
        "Peak resident GB, BERT-Large on 8 rows of 128 tokens": row(own_rows.bert_large_gigabytes),
        "Two threads over one, training at batch 128": row(
            threads("--batch-size 128 --steps 5 --warmup-steps 1")
        ),
        "Two threads over one, inference at batch 1": row(
            threads("--batch-size 1 --steps 500 --inference")
        ),
    }


def print_table(headings: list[str], rows: Rows) -> None:
    if rows:
        print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
    for title, cells in rows.items():
        print(f"| {' | '.join([title, *cells()])} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="measure only rows with one of these in the title")
    parser.add_argument("--stretto", type=Path, default=BUILT, help="the program")
    parser.add_argument("--cifar", type=Path, metavar="DIR", help="a datadir with CIFAR-10")
    parser.add_argument("--mnist", type=Path, metavar="DIR", help="a folder of MNIST's four files")
    arguments = parser.parse_args()
    for path in (arguments.stretto, arguments.cifar, arguments.mnist):
        if path and not path.exists():
            parser.error(f"{path} does not exist")

    def chosen(rows: Rows) -> Rows:
        words = [word.lower() for word in arguments.words] or [""]
        return {title: rows[title] for title in rows if any(w in title.lower() for w in words)}

    program = Program(arguments.stretto.resolve())
    tables = rows_beside_pytorch(program), rows_alone(program, arguments.cifar, arguments.mnist)
    beside, alone = map(chosen, tables)
    if not beside and not alone:
        parser.error("\n  ".join(["no title has those words; they are:", *tables[0], *tables[1]]))
    description = program.describe()
    # PyTorch would choose a number of its own.
    os.environ["OMP_NUM_THREADS"] = re.findall(r"(\d+) thread", description)[0]
    print(description + (f"; PyTorch {version('torch')}" if beside else ""))
    print_table(["Samples per second", "Stretto", "Eager", "Compiled", "Ratio"], beside)
    print_table(["Stretto alone", "Measured"], alone)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(error) from error
