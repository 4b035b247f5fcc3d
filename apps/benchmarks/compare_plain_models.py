"""Times training steps of the models in plain_models.py beside PyTorch, and prints a table.

Build the target plain_models first, and run this on a machine that is otherwise idle.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from peer import TUNED_MALLOC
from plain_models import PLAIN_MODELS, Loss, Store, lstm_layer
from program import BUILT, spread
from safetensors.torch import save_file

SECONDS = 0.5


def torch_step(store: Store, loss: Loss) -> Callable[[], float]:
    for name, value in store.items():
        if value.dim() == 4:
            store[name] = value.contiguous(memory_format=torch.channels_last)
    parameters = [x.requires_grad_() for name, x in store.items() if not name.startswith("data")]
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        optimizer.step()
        return float(value.item())

    return step


def seconds_of(step: Callable[[], float]) -> float:
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        step()
        steps += 1
    return (time.perf_counter() - start) / steps


def compare(model: Callable[[Store], Loss], program: Path, rounds: int, compiles: bool) -> float:
    """Prints the model's row, and returns its ratio."""
    torch.manual_seed(0)
    store = Store()
    loss = model(store)
    environment = {key: value for key, value in os.environ.items() if key not in TUNED_MALLOC}
    pipe = subprocess.PIPE
    with tempfile.NamedTemporaryFile() as file:
        save_file({name: x.detach() for name, x in store.items()}, file.name)
        command = [str(program), model.__name__, file.name] + ["compile"] * compiles
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as ours:
            assert ours.stdout
            own_first, found = float(ours.stdout.readline()), float(ours.stdout.readline())
            step = torch_step(store, torch.compile(loss) if compiles else loss)
            start = time.perf_counter()
            step()
            their_first = time.perf_counter() - start
            if not math.isclose(found, expected := step(), rel_tol=1e-3):
                raise SystemExit(f"{model.__name__}: the losses are {found} and {expected}")
            own, theirs = [], []
            for _ in range(rounds):
                print(SECONDS, file=ours.stdin, flush=True)
                own.append(float(ours.stdout.readline()) * 1000)
                theirs.append(seconds_of(step) * 1000)
    ratios = [b / a for a, b in zip(own, theirs, strict=True)]
    times = " | ".join(f"{statistics.median(each):.3g}" for each in (own, theirs))
    firsts = f" {own_first:.2g} | {their_first:.2g} |" if compiles else ""
    print(f"| `{model.__name__}` | {times} | {spread(ratios, 2)} |{firsts}", flush=True)
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=BUILT.with_name("plain_models"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="compile the models on both sides")
    parser.add_argument("models", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    if not TUNED_MALLOC.items() <= os.environ.items():  # They are read as a process starts.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | TUNED_MALLOC)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    columns = ["Model", "Stretto, ms", "PyTorch, ms", "Ratio"]
    if arguments.compile:
        columns += ["Stretto's first step, s", "PyTorch's first step, s"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    ratios = {
        model: compare(model, arguments.program, arguments.rounds, arguments.compile)
        for model in (*PLAIN_MODELS, lstm_layer)
        if not arguments.models or model.__name__ in arguments.models
    }
    if plain := [ratio for model, ratio in ratios.items() if model in PLAIN_MODELS]:
        print(f"Geometric mean of the plain models: {statistics.geometric_mean(plain):.2f}")


if __name__ == "__main__":
    main()
