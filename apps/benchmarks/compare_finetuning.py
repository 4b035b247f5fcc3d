"""Times `stretto finetune` at its defaults beside the settings of the tutorials of transformers.

Each side is timed from the start of its process to its saved weights, with the model in the cache.
It needs the packages in tests/oracles/requirements-tasks.txt.
"""

import argparse
import csv
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peer import TUNED_MALLOC
from program import BUILT, output_of

Examples = list[tuple[str, str]]


def examples_in(path: Path) -> Examples:
    """A folder for each class, or a table of texts and labels."""
    if path.is_dir():
        return [(str(file), file.parent.name) for file in sorted(path.glob("*/*"))]
    with path.open(newline="") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def run_tutorial(model: str, train: Path, test: Path, folder: str) -> None:
    """Prints the time at which training has ended, and then the accuracy."""
    import torch
    import transformers as hf
    from PIL import Image
    from torchvision import transforms

    classes = sorted({label for _, label in examples_in(train)})
    if train.is_dir():
        processor = hf.AutoImageProcessor.from_pretrained(model)
        kind = hf.AutoModelForImageClassification
        settings = {"learning_rate": 5e-5, "gradient_accumulation_steps": 4, "warmup_steps": 0.1}
        epochs = 3
        side = processor(Image.new("RGB", (256, 256)), return_tensors="pt").pixel_values.shape[-1]
        config = getattr(processor, "data_config", None)
        mean = config["mean"] if config else processor.image_mean
        std = config["std"] if config else processor.image_std
        steps = [transforms.RandomResizedCrop(side), transforms.ToTensor()]
        augment = transforms.Compose([*steps, transforms.Normalize(mean, std)])
    else:
        processor = hf.AutoTokenizer.from_pretrained(model)
        kind = hf.AutoModelForSequenceClassification
        settings = {"learning_rate": 2e-5, "weight_decay": 0.01}
        epochs = 2
    network = kind.from_pretrained(model, num_labels=len(classes), ignore_mismatched_sizes=True)

    def collate(examples: Examples) -> dict[str, Any]:
        inputs = [given for given, _ in examples]
        labels = torch.tensor([classes.index(label) for _, label in examples])
        if not train.is_dir():
            rows = processor(inputs, truncation=True, padding=True, return_tensors="pt")
            return {**rows, "labels": labels}
        images = [Image.open(file).convert("RGB") for file in inputs]
        if network.training:
            return {"pixel_values": torch.stack([augment(i) for i in images]), "labels": labels}
        return {**processor(images, return_tensors="pt"), "labels": labels}

    arguments = hf.TrainingArguments(
        folder,
        per_device_train_batch_size=16,
        per_device_eval_batch_size=16,
        num_train_epochs=epochs,
        remove_unused_columns=False,
        save_strategy="no",
        disable_tqdm=True,
        **settings,
    )
    trainer = hf.Trainer(network, arguments, collate, examples_in(train))
    trainer.train()
    trainer.save_model()
    ended = time.time()
    network.eval()
    result = trainer.predict(examples_in(test))
    print(ended, (result.predictions.argmax(1) == result.label_ids).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the hub")
    parser.add_argument("train", type=Path, help="a folder for each class, or a CSV file")
    parser.add_argument("test", type=Path)
    parser.add_argument("--tutorial", metavar="DIR", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.tutorial:
        run_tutorial(arguments.model, arguments.train, arguments.test, arguments.tutorial)
        return
    with tempfile.TemporaryDirectory() as folder:
        run = f"{folder}/run"
        command = [str(BUILT), "finetune", "-m", arguments.model, "--run-dir", run, "device=cpu"]
        start = time.time()
        output_of([*command, "--datadir", str(arguments.train)], {})
        ours = time.time() - start
        scores = output_of([str(BUILT), "eval", "-m", run, "--datadir", str(arguments.test)], {})
        start = time.time()
        printed = output_of([sys.executable, *sys.argv, "--tutorial", folder], TUNED_MALLOC)
    ended, accuracy = map(float, printed.splitlines()[-1].split())
    print(
        f"| {arguments.model} | {arguments.train.name} "
        f"| {json.loads(scores)['metrics/eval/Accuracy']:.1%} in {ours:.0f} s "
        f"| {accuracy:.1%} in {ended - start:.0f} s | {ours / (ended - start):.2f} |"
    )


if __name__ == "__main__":
    main()
