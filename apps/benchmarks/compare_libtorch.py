"""Builds one small training program on Stretto and on the LibTorch in this Python's PyTorch.

It prints the time to compile and link, the bytes to ship, and the time to the first step's end.
"""

import argparse
import importlib.util
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from program import spread

SOURCE = Path(__file__).resolve().with_name("small_program")
GLIBC = re.compile(r"ld-linux|lib(c|dl|m|mvec|pthread|rt|util)\.so")
# What LibTorch's CPU library needs only because the wheel is built for CUDA.
NVIDIA = re.compile(r"/nvidia/|libcu")


def build_seconds(build: Path, target: str) -> float:
    next(build.glob(f"CMakeFiles/{target}.dir/*.o"), build / "none").unlink(missing_ok=True)
    start = time.perf_counter()
    built = subprocess.run(["ninja", "-C", build, target], capture_output=True, text=True)
    if built.returncode != 0:
        raise SystemExit(built.stdout)
    return time.perf_counter() - start


def first_step_seconds(program: Path) -> float:
    start = time.perf_counter()
    with subprocess.Popen([program], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        first = float(process.stdout.readline())
        seconds = time.perf_counter() - start
        losses = [float(line) for line in process.stdout]
    if process.returncode != 0 or losses[-1] > first / 2:
        raise SystemExit(f"{program.name} did not train: {first}, {losses}")
    return seconds


def shipped_files(program: Path) -> list[Path]:
    listing = subprocess.check_output(["ldd", program], text=True)
    libraries = [Path(path) for path in re.findall(r"=> (/.+) \(", listing)]
    return [program, *(library for library in libraries if not GLIBC.match(library.name))]


def stripped_megabytes(files: list[Path], scratch: Path) -> float:
    total = 0
    for file in files:
        subprocess.run(["strip", "-o", scratch / "stripped", file], check=True, capture_output=True)
        total += (scratch / "stripped").stat().st_size
    return total / 1e6


def print_times(name: str, rounds: int, *sides: Callable[[], float]) -> None:
    """The first round warms the file cache, and does not count."""
    pairs = [[side() for side in sides] for _ in range(rounds + 1)][1:]
    ours, theirs = ([pair[side] for pair in pairs] for side in (0, 1))
    ratios = [pair[1] / pair[0] for pair in pairs]
    print(f"| {name} | {spread(ours, 3)} | {spread(theirs, 3)} | {spread(ratios, 1)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Stretto is installed")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        raise SystemExit("This Python has no PyTorch")

    with tempfile.TemporaryDirectory() as directory:
        build = Path(directory)
        settings = [
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_PREFIX_PATH={arguments.prefix.resolve()}",
            f"-DTORCH={Path(torch.origin).parent}",
        ]
        configure = ["cmake", "-G", "Ninja", "-S", str(SOURCE), "-B", directory, *settings]
        subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
        ours, theirs = build / "standalone/with_stretto/with_stretto", build / "with_libtorch"

        print("| | Stretto | LibTorch | Ratio |\n|---|---|---|---|")
        print_times(
            "Compiling and linking, s",
            arguments.rounds,
            lambda: build_seconds(build, ours.name),
            lambda: build_seconds(build, theirs.name),
        )
        print_times(
            "From the start to the end of the first step, s",
            3 * arguments.rounds,
            lambda: first_step_seconds(ours),
            lambda: first_step_seconds(theirs),
        )
        our_size = stripped_megabytes(shipped_files(ours), build)
        files = shipped_files(theirs)
        for name, counted in [
            ("Stripped program and libraries, MB", files),
            ("The same without NVIDIA's", [file for file in files if not NVIDIA.search(str(file))]),
        ]:
            size = stripped_megabytes(counted, build)
            print(f"| {name} | {our_size:.1f} | {size:.1f} | {size / our_size:.1f} |")


if __name__ == "__main__":
    main()
