"""Trains ResNet-56 on one and two ranks of one thread, by turns with PyTorch's over Gloo."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from peer import TUNED_MALLOC
from program import BUILT, Program, spread

BATCH_SIZE = 128  # Of each rank.
WARMUP_STEPS = 2
STEPS = 8


def on_ranks(stretto: Path, ranks: int) -> Program:
    mpirun = f"mpirun --allow-run-as-root --oversubscribe --bind-to none -n {ranks}"
    return Program(stretto, ("env", "STRETTO_NUM_THREADS=1", *mpirun.split()))


def on_noise(batch_size: int, batches: int) -> list[str]:
    return [
        f"train_dataset={{synthetic: {{total_dataset_size: {batch_size * batches}}}}}",
        "val_dataset=null",
        "dataloader={num_workers: 0}",
        "schedulers=[]",
        f"train_batch_size={batch_size}",
        f"max_duration={batches}ba",
        "save_interval=0",
    ]


def our_rate(stretto: Path, ranks: int, *keys: str) -> float:
    batches = on_noise(BATCH_SIZE * ranks, WARMUP_STEPS + STEPS)
    rows = on_ranks(stretto, ranks).train("tutorial_baseline", *batches, *keys).rows
    times = [row["time/total"] for row in rows if "loss/train/total" in row][WARMUP_STEPS - 1 :]
    return BATCH_SIZE * ranks / statistics.median(end - start for start, end in pairwise(times))


def their_rate(*flags: str) -> float:
    script = Path(__file__).resolve().with_name("torch_ranks.py")
    sizes = f"--world-size 2 --batch-size {BATCH_SIZE} --steps 4 --warmup-steps {WARMUP_STEPS}"
    environment = {**os.environ, **TUNED_MALLOC, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, str(script), *sizes.split(), *flags]
        command += ["--meeting-file", f"{scratch}/meeting", "--rank"]
        with subprocess.Popen([*command, "1"], env=environment, stdout=subprocess.DEVNULL):
            return float(subprocess.check_output([*command, "0"], env=environment))


def print_speeds(stretto: Path, rounds: int) -> None:
    measures: dict[str, Callable[[], float]] = {
        "One rank": lambda: our_rate(stretto, 1),
        "Two ranks": lambda: our_rate(stretto, 2),
        "Two, with `zero_stage=2`": lambda: our_rate(stretto, 2, "zero_stage=2"),
        "Two, with `sync_batch_norm`": lambda: our_rate(stretto, 2, "sync_batch_norm=true"),
        "Two of PyTorch, eager": their_rate,
        "Two of PyTorch, compiled": lambda: their_rate("--compile"),
    }
    rates: dict[str, list[float]] = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            rates[name].append(measure())
    print("| | Images per second | Two ranks' rate over this |\n|---|---|---|")
    for name, values in rates.items():
        ratios = [two / this for two, this in zip(rates["Two ranks"], values, strict=True)]
        print(f"| {name} | {spread(values, 0)} | {spread(ratios, 2)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stretto", type=Path, default=BUILT)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_speeds(arguments.stretto, arguments.rounds)


if __name__ == "__main__":
    main()
