"""Times SmolLM2-135M beside transformers, PEFT, TRL and llama.cpp, for performance.md.

Run it with a Python that has tests/oracles/requirements-language.txt, and llama-bench on the PATH.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from peer import TUNED_MALLOC
from program import BUILT, Program, output_of, spread

PEER = [sys.executable, str(Path(__file__).with_name("transformers_step.py"))]
STEP = "--model smollm2_135m --batch-size 4 --seq-length 256 --steps 3 --warmup-steps 1"
CONVERSATIONS, TOKENS = 48, 128
SENTENCE = "the shop has red and blue umbrellas on its second floor near a small window"
Rate = Callable[[], float]


def write_chats(path: Path) -> None:
    """Their lengths are log-normal, as those of real conversations roughly are."""
    draws = random.Random(0)
    words = SENTENCE.split()
    with path.open("w") as file:
        for _ in range(CONVERSATIONS):
            messages = [
                {"role": role, "content": " ".join(draws.choices(words, k=1 + int(length)))}
                for role, length in (
                    ("user", draws.lognormvariate(2.7, 0.7)),
                    ("assistant", draws.lognormvariate(3.8, 0.8)),
                )
            ]
            print(json.dumps({"messages": messages}), file=file)


def peer(*arguments: str, is_tuned: bool = True) -> dict[str, float]:
    lines = output_of([*PEER, *arguments], TUNED_MALLOC if is_tuned else {}).splitlines()
    result: dict[str, float] = json.loads(lines[-1])
    return result


def epoch_rate(program: Program, model: str, chats: Path) -> float:
    with tempfile.TemporaryDirectory() as run:
        command = [str(program.path), "finetune", "-m", model, "--datadir", str(chats)]
        command += ["--run-dir", run, "device=cpu", "max_duration=1ep", "val_dataset=null"]
        result = json.loads(output_of([*command, "train_dataset.conversations.val_fraction=0"], {}))
    return CONVERSATIONS / float(result["time/total"])


def generation_rate(program: Program, model: Path | str) -> float:
    """From the first piece of text to the last."""
    command = [str(program.path), "generate", "-m", str(model), "--device", "cpu", "--raw"]
    command += ["--max-tokens", str(TOKENS + 1), "1, 2, 3, 4,"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        times = [
            time.perf_counter() for _ in iter(partial(os.read, process.stdout.fileno(), 99), b"")
        ]
        assert f"after {TOKENS + 1} tokens".encode() in process.stderr.read()
    return TOKENS / (times[-1] - times[0])


def llama_rate(file: Path) -> float:
    command = [
        "llama-bench",
        "-m",
        str(file),
        "-p",
        "0",
        "-n",
        str(TOKENS),
        "-r",
        "1",
        "-fa",
        "0,1",
        "-o",
        "json",
    ]
    results = json.loads(output_of([*command, "-t", str(len(os.sched_getaffinity(0)))], {}))
    return max(float(result["avg_ts"]) for result in results)


def print_row(name: str, ours: Rate, theirs: Rate, rounds: int) -> None:
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    cells = [spread([pair[side] for pair in pairs], 1) for side in (0, 1)]
    print(f"| {name} | {' | '.join(cells)} | {spread([a / b for a, b in pairs], 2)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="The folder of SmolLM2-135M-Instruct")
    parser.add_argument("--stretto", type=Path, default=BUILT)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="The rows with this in their name")
    arguments = parser.parse_args()
    program, model = Program(arguments.stretto), arguments.model
    print(f"{program.describe()}\n\n| Work | Stretto | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        chats, file = Path(folder, "chats.jsonl"), Path(folder, "model.gguf")
        write_chats(chats)
        export = [str(program.path), "export", "-m", model, "--format", "gguf", "-o", str(file)]
        output_of([*export, "--gguf-type", "f16"], {})
        rows: dict[str, tuple[Rate, Rate]] = {
            "LoRA step, tokens/s": (
                lambda: program.step(f"{STEP} --lora")["tokens_per_sec"],
                lambda: peer(model, "--rank", "8")["rate"],
            ),
            "Its peak memory, MiB": (
                lambda: program.step(f"{STEP} --lora")["peak_rss_mb"],
                lambda: peer(model, "--rank", "8", is_tuned=False)["peak_rss_mb"],
            ),
            "Epoch with LoRA, conversations/s": (
                lambda: epoch_rate(program, model, chats),
                lambda: peer(model, "--rank", "16", "--chats", str(chats))["rate"],
            ),
            "Full step, tokens/s": (
                lambda: program.step(STEP)["tokens_per_sec"],
                lambda: peer(model)["rate"],
            ),
            "Generating, tokens/s": (
                lambda: generation_rate(program, model),
                lambda: llama_rate(file),
            ),
        }
        for name, (ours, theirs) in rows.items():
            if arguments.only in name:
                print_row(name, ours, theirs, 1 if "memory" in name else arguments.rounds)


if __name__ == "__main__":
    main()
