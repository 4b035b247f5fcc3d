"""Reads CIFAR-10's shards from a warm cache with Stretto and with mosaicml-streaming by turns.

Both shuffle, decode and stack, with a worker for each core. Stretto also normalizes, and runs its
trainer around a model that does nothing. Then it times the start on ever more shards.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from program import BUILT, Program, spread
from streaming import StreamingDataset
from torch.utils.data import DataLoader

BATCH_SIZE = 500
EPOCHS = 3  # Ours, which are short.
WORKERS = len(os.sched_getaffinity(0))


class Images(StreamingDataset):
    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        sample = super().__getitem__(index)
        return np.array(sample["image"]), sample["label"]


def reading(source: str) -> list[str]:
    return [
        f"train_dataset={{mds: {{{source}, augment: false}}}}",
        "val_dataset=null",
        "algorithms=no_op_model",
        "schedulers=[]",
        "optimizers={sgd: {lr: 0}}",
        f"train_batch_size={BATCH_SIZE}",
        f"dataloader={{num_workers: {WORKERS}}}",
        "save_interval=0",
    ]


def our_rate(stretto: Program, remote: Path) -> float:
    """The first epoch is left out on both sides: it fills the cache, and starts the workers."""
    keys = reading(f"remote: {remote}, local: {remote}.ours")
    rows = stretto.train("resnet20_baseline", *keys, f"max_duration={EPOCHS}ep").rows
    times = [row["time/total"] for row in rows if "loss/train/total" in row]
    length = len(times) // EPOCHS
    return BATCH_SIZE * (len(times) - length) / (times[-1] - times[length - 1])


def their_rate(remote: Path, workers: int) -> float:
    """A dataset that this process has read would hang its workers, so each time has a new one."""
    local = tempfile.mkdtemp(dir=remote.parent)
    dataset = Images(remote=str(remote), local=local, shuffle=True, batch_size=BATCH_SIZE)
    loader = DataLoader(dataset, BATCH_SIZE, num_workers=workers, persistent_workers=workers > 0)
    for _ in loader:
        pass
    start = time.perf_counter()
    samples = sum(len(labels) for _, labels in loader)
    return samples / (time.perf_counter() - start)


def print_start(stretto: Program, original: Path, shards: int) -> None:
    """Every shard is a link to one file."""
    folder = original.with_name(str(shards))
    folder.mkdir()
    entry = json.loads((original / "index.json").read_text())["shards"][0]
    names = [f"shard.{i:05}.mds" for i in range(shards)]
    for name in names:
        (folder / name).symlink_to(original / entry["raw_data"]["basename"])
    entries = [entry | {"raw_data": entry["raw_data"] | {"basename": name}} for name in names]
    index_bytes = (folder / "index.json").write_text(json.dumps({"shards": entries, "version": 2}))
    seconds, megabytes = [], []
    for _ in range(3):
        start = time.perf_counter()
        keys = reading(f"local: {folder}, shuffle_block_size: 4000")
        with stretto.training("resnet20_baseline", *keys) as training:
            training.wait_for_batches(1)
            seconds.append(time.perf_counter() - start)
            status = Path(f"/proc/{training.process.pid}/status").read_text()
            megabytes.append(int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6)
    print(
        f"| {shards:,} | {index_bytes / 1e6:.1f} | {spread(seconds, 2)} | {spread(megabytes, 0)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", help="the directory of CIFAR-10")
    parser.add_argument("--stretto", type=Path, default=BUILT)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    stretto = Program(arguments.stretto)

    with tempfile.TemporaryDirectory() as scratch:
        remote = Path(scratch, "cifar")
        convert = [
            "data",
            "convert",
            "cifar10",
            arguments.cifar,
            str(remote),
            "--size-limit",
            "1mb",
        ]
        subprocess.run([stretto.path, *convert], check=True, capture_output=True)
        ours, theirs = [], []
        for _ in range(arguments.rounds):
            ours.append(our_rate(stretto, remote))
            theirs.append(max(their_rate(remote, workers) for workers in (0, WORKERS)))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print("| | Stretto | mosaicml-streaming | Ratio |\n|---|---|---|---|")
        rates = f"{spread(ours, 0)} | {spread(theirs, 0)}"
        print(f"| Samples per second | {rates} | {spread(ratios, 1)} |")

        print(
            "\n| Shards | Index, MB | To the first batch, s | Peak memory, MB |\n|---|---|---|---|"
        )
        for shards in (1_000, 10_000, 100_000):
            print_start(stretto, remote, shards)


if __name__ == "__main__":
    main()
