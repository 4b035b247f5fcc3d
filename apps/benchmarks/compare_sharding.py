"""Trains a sharded Llama on two ranks of one thread, by turns with PyTorch's FSDP over Gloo.

Then it measures what each of four ranks holds. It needs torch and transformers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from peer import TUNED_MALLOC
from program import BUILT, Program, spread

SIZES = {
    "vocab_size": 2048,
    "hidden_size": 512,
    "intermediate_size": 1376,
    "num_hidden_layers": 16,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "tie_word_embeddings": False,
}
ROWS = 4  # Of each rank.
LENGTH = 128
WARMUP_STEPS = 2
STEPS = 4


def write_recipe(folder: Path) -> str:
    (folder / "numbers.txt").write_text(" ".join(str(n * n) for n in range(20000)))
    text = {"datadir": str(folder / "numbers.txt"), "max_seq_len": LENGTH, "val_fraction": 0}
    recipe = {
        "model": {"llama": SIZES},
        "tokenizer": {"type": "bpe", "vocab_size": SIZES["vocab_size"]},
        "train_dataset": {"packed_text": text},
        "optimizers": "adamw",
        "dataloader": {"num_workers": 0},
        "max_duration": f"{WARMUP_STEPS + STEPS}ba",
        "save_interval": 0,
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return str(folder / "recipe.yaml")


def our_rate(program: Program, recipe: str, *arguments: str) -> float:
    rows = program.train(recipe, f"train_batch_size={2 * ROWS}", *arguments).rows
    times = [row["time/total"] for row in rows if "loss/train/total" in row][WARMUP_STEPS - 1 :]
    return 2 * ROWS * LENGTH / statistics.median(end - start for start, end in pairwise(times))


def run_their_rank() -> None:
    import torch
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model("llama", use_cache=False, **SIZES)
    )
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(SIZES["vocab_size"], (ROWS, LENGTH))
    seconds = []
    for _ in range(WARMUP_STEPS + STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    if torch.distributed.get_rank() == 0:
        print(2 * ROWS * LENGTH / statistics.median(seconds[WARMUP_STEPS:]))
    torch.distributed.destroy_process_group()


def their_rate() -> float:
    launcher = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
    command = [sys.executable, *launcher.split(), __file__, "--as-their-rank"]
    environment = {**os.environ, **TUNED_MALLOC, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return float(subprocess.check_output(command, env=environment))


def print_speeds(stretto: Path, recipe: str, rounds: int) -> None:
    one_thread = ("env", "STRETTO_NUM_THREADS=1")
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2")
    plain, under_mpi = Program(stretto, one_thread), Program(stretto, one_thread + mpirun)
    measures: dict[str, Callable[[], float]] = {
        "PyTorch's FSDP, over Gloo": their_rate,
        "Stage 3, over Gloo": lambda: our_rate(plain, recipe, "zero_stage=3", "--ranks=2"),
        "Stage 3, over MPI": lambda: our_rate(under_mpi, recipe, "zero_stage=3"),
        "Stage 0, over MPI": lambda: our_rate(under_mpi, recipe),
    }
    rates = [[measure() for measure in measures.values()] for _ in range(rounds)]
    print("| | Tokens per second | Relative to PyTorch |\n|---|---|---|")
    for i, name in enumerate(measures):
        own, ratios = [one[i] for one in rates], [one[i] / one[0] for one in rates]
        print(f"| {name} | {spread(own, 0)} | {spread(ratios, 2)} |")


def print_memory(stretto: Path, recipe: str) -> None:
    """With rows so short that activations count for nothing."""
    keys = ["train_batch_size=4", "train_dataset.packed_text.max_seq_len=4", "max_duration=3ba"]
    print("\n| | Between steps, MB | At the peak, MB |\n|---|---|---|")
    for ranks, stage in [(1, 0), (4, 1), (4, 2), (4, 3)]:
        more = ["callbacks=memory_monitor", f"zero_stage={stage}", f"--ranks={ranks}"]
        rows = Program(stretto).train(recipe, *keys, *more).rows
        last = [row for row in rows if "memory/peak_allocated_mem" in row][-1]
        held, peak = (1000 * last[f"memory/{when}_allocated_mem"] for when in ("current", "peak"))
        print(f"| {ranks} ranks, stage {stage} | {held:.0f} | {peak:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stretto", type=Path, default=BUILT)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--as-their-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_their_rank:
        run_their_rank()
        return
    with tempfile.TemporaryDirectory() as folder:
        recipe = write_recipe(Path(folder))
        if arguments.rounds > 0:
            print_speeds(arguments.stretto, recipe, arguments.rounds)
        print_memory(arguments.stretto, recipe)


if __name__ == "__main__":
    main()
