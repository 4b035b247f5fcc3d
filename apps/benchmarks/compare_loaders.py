"""Measures the JPEG training pipeline in Stretto and in torchvision by turns, and prints a table.

Both decode, crop at random to 224 pixels, flip, normalize and stack, with a worker for each core.
The files are made from the photographs given, at ImageNet's usual size unless another is asked for.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from PIL import Image
from program import BUILT, spread
from torchvision import transforms

BATCH_SIZE = 64
EPOCHS = 3
WORKERS = len(os.sched_getaffinity(0))


def write_folder(root: Path, photos: list[Path], count: int, width: int) -> None:
    originals = [Image.open(path).convert("RGB") for path in photos]
    cut = transforms.RandomResizedCrop((width * 3 // 4, width), scale=(0.7, 1))
    for i in range(count):
        (root / f"class{i % 10}").mkdir(parents=True, exist_ok=True)
        # Many cameras keep all the colour, and most of the web a quarter of it.
        cut(random.choice(originals)).save(
            root / f"class{i % 10}/{i}.jpg", quality=95, subsampling=random.choice([0, 2])
        )


def our_waits(stretto: Path, root: Path) -> list[float]:
    """Seconds for each batch, with a model that does nothing."""
    with tempfile.TemporaryDirectory() as run:
        keys = [
            "algorithms=no_op_model",
            "val_dataset=null",
            "model={resnet_cifar: {model_name: resnet_20}}",
            "train_dataset.imagenet.index_cache=none",
            f"train_batch_size={BATCH_SIZE}",
            f"max_duration={EPOCHS}ep",
            "save_interval=0",
            "schedulers=[]",
            "optimizers={sgd: {lr: 0}}",
            f"dataloader={{num_workers: {WORKERS}}}",
            "device=cpu",
        ]
        command = [
            str(stretto),
            "train",
            "-f",
            "resnet50_baseline",
            "--datadir",
            str(root),
            "--run-dir",
            run,
            *keys,
        ]
        subprocess.run(command, check=True, capture_output=True)
        rows = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    times = [0, *(row["time/total"] for row in rows if "loss/train/total" in row)]
    return [after - before for before, after in itertools.pairwise(times)]


def their_waits(root: Path) -> list[float]:
    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    dataset = torchvision.datasets.ImageFolder(root, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        dataset,
        BATCH_SIZE,
        shuffle=True,
        drop_last=True,
        num_workers=WORKERS,
        persistent_workers=True,
    )
    times = [time.perf_counter()]
    for _ in range(EPOCHS):
        times += [time.perf_counter() for _ in loader]
    return [after - before for before, after in itertools.pairwise(times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--stretto", type=Path, default=BUILT)
    parser.add_argument("--images", type=int, default=2048)
    parser.add_argument("--width", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_folder(root, arguments.photos, arguments.images, arguments.width)
        size = statistics.mean(path.stat().st_size for path in root.glob("*/*.jpg"))
        rounds = [
            (our_waits(arguments.stretto, root), their_waits(root)) for _ in range(arguments.rounds)
        ]

    # The first epoch is left out: it starts the workers.
    length = arguments.images // BATCH_SIZE
    sides = [[waits[length:] for waits in side] for side in zip(*rounds, strict=True)]
    rates = [[BATCH_SIZE * len(waits) / sum(waits) for waits in side] for side in sides]
    ratios = [ours / theirs for ours, theirs in zip(*rates, strict=True)]
    print("| | Stretto | torchvision | Ratio |\n|---|---|---|---|")
    print("| Images per second", *(spread(r, 0) for r in rates), spread(ratios, 2), "", sep=" | ")
    for title, step in (("an epoch's first batch", length), ("any batch", 1)):
        means = [
            1000 * statistics.mean(w for waits in side for w in waits[::step]) for side in sides
        ]
        print(f"| Mean wait for {title}, ms | {means[0]:.0f} | {means[1]:.0f} | |")
    print(f"\n{WORKERS} workers; files of {size / 1000:.0f} kB")
    print(f"torchvision {torchvision.__version__}; PIL {Image.__version__}")


if __name__ == "__main__":
    main()
