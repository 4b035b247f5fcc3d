"""The rows of the speed table that need no peer. Each gives the results of its rounds."""

import gzip
import re
import tempfile
import time
from pathlib import Path

from program import Program


def resnet_56(program: Program, flags: str, key: str, threads: int | None = None) -> float:
    environment = {"STRETTO_NUM_THREADS": str(threads)} if threads else {}
    return program.step(f"--model resnet_56 {flags}", environment)[key]


def tutorial_ratio(program: Program, cifar: Path) -> list[float]:
    baseline, sped_up = (
        program.train(recipe, "--datadir", str(cifar)).rows[-1]["time/total"]
        for recipe in ("tutorial_baseline", "tutorial_sped_up")
    )
    return [sped_up / baseline]


def trainer_percent(program: Program, cifar: Path) -> list[float]:
    """All of a batch's time but the model's and the optimizer's, with augmentation."""
    batches = 30

    def measure() -> float:
        profile = program.train(
            "resnet56_cifar10",
            *("--datadir", str(cifar), "val_dataset=null", "train_batch_size=128"),
            f"max_duration={batches + 2}ba",
            f"profiler={{active: {batches}, record_ops: false, trace_handlers: table}}",
        ).log
        whole = batches * float(re.findall(r"batches: ([\d.]+) ms each", profile)[0])
        phases = re.findall(r"^(?:forward|loss|backward|optimizer) +([\d.]+)", profile, re.M)
        return 100 * (1 - sum(map(float, phases)) / whole)

    return [measure() for _ in range(3)]


def seconds_to_first_step(program: Program, mnist: Path) -> list[float]:
    def measure() -> float:
        start = time.perf_counter()
        with program.training("classify_mnist_cpu", "--datadir", str(mnist)) as run:
            run.wait_for_batches(1)
            return time.perf_counter() - start

    return [measure() for _ in range(7)]


def seconds_to_first_step_unpacked(program: Program, mnist: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as directory:
        for file in mnist.rglob("*-ubyte*"):
            content = (
                gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
            )
            Path(directory, file.name.removesuffix(".gz")).write_bytes(content)
        return seconds_to_first_step(program, Path(directory))


def bfloat16_ratio(program: Program) -> list[float]:
    def rate(precision: str) -> float:
        flags = f"--batch-size 128 --steps 5 --precision {precision}"
        return resnet_56(program, flags, "samples_per_sec")

    return [rate("amp_bf16") / rate("fp32") for _ in range(5)]


def tenfold_time(program: Program) -> list[float]:
    def seconds(batch_size: int, steps: int) -> float:
        flags = f"--batch-size {batch_size} --steps {steps} --warmup-steps 1"
        return batch_size / resnet_56(program, flags, "samples_per_sec")

    return [seconds(1280, 2) / seconds(128, 9) for _ in range(3)]


def tenfold_memory(program: Program) -> list[float]:
    small, large = (
        resnet_56(program, f"--batch-size {size} --steps 1 --warmup-steps 1", "peak_tensor_mb")
        for size in (128, 1280)
    )
    return [large / small]


def fourfold_length_memory(program: Program) -> list[float]:
    flags = "--model bert_tiny --batch-size 1 --steps 1 --warmup-steps 1 --seq-length"
    short, long = (program.step(f"{flags} {length}")["peak_tensor_mb"] for length in (2048, 8192))
    return [long / short]


def bert_large_gigabytes(program: Program) -> list[float]:
    flags = "--model bert_large --batch-size 8 --steps 1 --warmup-steps 1"
    return [program.step(flags)["peak_rss_mb"] * 2**20 / 1e9]


def memory_growth(program: Program, cifar: Path) -> list[float]:
    arguments = ("--datadir", str(cifar), "val_dataset=null", "train_batch_size=8")
    with program.training("resnet56_cifar10", *arguments) as run:
        run.wait_for_batches(100)
        early = run.resident_kibibytes()
        run.wait_for_batches(2100)
        return [run.resident_kibibytes() / early]


def gain_from_two_threads(program: Program, flags: str) -> list[float]:
    def rate(threads: int) -> float:
        return resnet_56(program, flags, "samples_per_sec", threads)

    return [rate(2) / rate(1) for _ in range(5)]
