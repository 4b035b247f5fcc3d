"""Times the tiny BERT recipes to the same held-out losses, and prints a table for performance.md.

Run it with a Python that has `transformers`, whose tokenizer counts the word frequencies.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from program import BUILT, Program, spread
from transformers import AutoTokenizer

RECIPES = ["bert_tiny_mlm", "bert_tiny_mlm_sped_up"]
MARGINS = [0.5, 1, 2]
LOSS = "metrics/eval/LanguageCrossEntropy"
Curve = list[tuple[float, float]]
"""The seconds of training so far, and how far the held-out loss is below that of frequencies."""


def write_splits(text: Path, folder: Path) -> None:
    """Every fortieth block of a hundred lines is held out."""
    lines = text.read_text().splitlines(keepends=True)
    for name, is_held in (("train.txt", False), ("val.txt", True)):
        kept = (line for i, line in enumerate(lines) if (i // 100 % 40 == 39) == is_held)
        (folder / name).write_text("".join(kept))


def loss_of_frequencies(run: Path, data: Path) -> float:
    """Each count starts at one."""
    tokenizer = AutoTokenizer.from_pretrained(run / "tokenizer")
    training, held = (tokenizer.tokenize((data / n).read_text()) for n in ("train.txt", "val.txt"))
    counts, total = Counter(training), len(training) + len(tokenizer)
    return -sum(math.log((counts[token] + 1) / total) for token in held) / len(held)


def train(program: Program, recipe: str, data: Path, overrides: list[str]) -> Curve:
    with tempfile.TemporaryDirectory() as name:
        run = Path(name)
        command = program.train_command(recipe, run, "--datadir", str(data), *overrides)
        subprocess.run(command, check=True, capture_output=True)
        (run / "tokenizer").mkdir()  # Away from a config.json that transformers may not know.
        for file in ("vocab.txt", "tokenizer_config.json"):
            (run / file).rename(run / "tokenizer" / file)
        baseline = loss_of_frequencies(run, data)
        rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    curve, evaluating = [], 0.0
    for before, row in pairwise(rows):
        if LOSS in row:
            evaluating += row["time/total"] - before["time/total"]
            curve.append((row["time/total"] - evaluating, baseline - row[LOSS]))
    print(f"{recipe}: frequencies give {baseline:.2f}, and it {baseline - curve[-1][1]:.2f}")
    return curve


def seconds_to(margin: float, curves: list[Curve]) -> str:
    times = [next((time for time, gain in curve if gain >= margin), math.inf) for curve in curves]
    return "never" if min(times) == math.inf else spread(times, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a plain text of a few megabytes")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--stretto", type=Path, default=BUILT, help="the program")
    parser.add_argument("--rounds", type=int, default=3, help="each has another seed")
    arguments = parser.parse_args()
    program = Program(arguments.stretto.resolve())
    curves: dict[str, list[Curve]] = {recipe: [] for recipe in RECIPES}
    with tempfile.TemporaryDirectory() as name:
        write_splits(arguments.text, Path(name))
        for seed in range(arguments.rounds):
            overrides = [f"seed={seed}", "eval_interval=50ba", *arguments.overrides]
            for recipe in RECIPES:
                curves[recipe].append(train(program, recipe, Path(name), overrides))
    headings = ["Recipe", *(f"Seconds to {margin}" for margin in MARGINS), "In all", "Gain"]
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for recipe, runs in curves.items():
        ends = [spread([curve[-1][i] for curve in runs], digits) for i, digits in ((0, 0), (1, 2))]
        print(f"| `{recipe}` | {' | '.join([*(seconds_to(m, runs) for m in MARGINS), *ends])} |")


if __name__ == "__main__":
    main()
