"""Has `transformers` load the run directories that Stretto trains, and compares predictions."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import transformers as hf

TEXTS = Path("/usr/share/common-licenses")


def stretto(program: Path, *arguments: str | Path) -> str:
    return subprocess.check_output([program, *arguments], text=True)


def compare(program: Path, run: Path, task: str, text: str) -> None:
    ours = json.loads(stretto(program, "predict", "-f", run, "--top", "2", text))
    theirs = hf.pipeline(task, str(run), device="cpu")(text, top_k=2)
    for guess, expected in zip(ours.get("masks", [ours])[0]["top"], theirs, strict=True):
        assert guess.get("class", guess["index"]) == expected.get("label", expected.get("token"))
        assert abs(guess["probability"] / expected["score"] - 1) < 1e-4, (guess, expected)
    print(f"{task}: transformers agrees")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stretto", type=Path, help="the program")
    program = parser.parse_args().stretto
    with tempfile.TemporaryDirectory() as name:
        masked, tuned, table = (Path(name, part) for part in ("masked", "tuned", "lines.jsonl"))

        def train(recipe: str, data: Path, run: Path, *more: str) -> None:
            places = ("--datadir", data, "--run-dir", run)
            stretto(program, "train", "-f", recipe, *places, "max_duration=30ba", *more)

        train("bert_tiny_mlm", TEXTS, masked)
        compare(program, masked, "fill-mask", "This License applies to [MASK] Program.")
        rows = [
            json.dumps({"text": line, "label": licence})
            for licence in ("GPL-3", "Apache-2.0", "MPL-2.0")
            for line in (TEXTS / licence).read_text().splitlines()
            if line.strip()
        ]
        table.write_text("\n".join(rows))
        train("bert_finetune", table, tuned, f"load_path={masked}", "optimizers.adamw.lr=1e-3")
        compare(program, tuned, "text-classification", "Each Contributor hereby grants You")


if __name__ == "__main__":
    main()
