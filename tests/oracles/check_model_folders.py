"""Fine-tunes published models, and compares `stretto predict` with timm and transformers.

Usage: check_model_folders.py STRETTO PHOTOS TEXTS

PHOTOS has a folder of images for each class, and no split. TEXTS is a CSV file with the columns
text and label. The models come from Hugging Face; transformers must be version 5.
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image, ImageOps

Line = dict[str, Any]
Peer = Callable[[str], torch.Tensor]

LIMIT = 0.005
program, photos, texts = (str(Path(argument).resolve()) for argument in sys.argv[1:4])


def stretto(*arguments: str | Path) -> list[Line]:
    command = [program, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def download(name: str) -> str:
    return str(snapshot_download(name, allow_patterns=["*.json", "vocab.txt", "model.safetensors"]))


def compare(
    title: str, lines: list[Line], probabilities_of: Peer, names: dict[int, str] | None = None
) -> None:
    gap = 0.0
    for line in lines:
        with torch.no_grad():
            expected = probabilities_of(line["input"])
        for guess in line["top"]:
            gap = max(gap, abs(guess["probability"] - float(expected[guess["index"]])))
            assert names is None or guess["class"] == names[guess["index"]]
    print(f"{title}: {len(lines)} inputs, probabilities within {gap:.2g}")
    assert lines and gap < LIMIT


def picture(path: str) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def with_timm(folder: str | Path) -> Peer:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config({}, model=model))
    return lambda path: model(transform(picture(path))[None]).softmax(1)[0]


def check_images(scratch: Path) -> None:
    classes = sorted(path for path in Path(photos).iterdir() if path.is_dir())
    sample = [path for folder in classes for path in sorted(folder.iterdir())[:4]]
    published = download("timm/resnet18.a1_in1k")
    lines = stretto("predict", "-f", "finetune", "--weights", published, *sample)
    compare("timm's ResNet-18", lines, with_timm(published))

    run = scratch / "photos"
    options = [f"load_path={published}", f"model.resnet.num_classes={len(classes)}"]
    print(stretto("train", "-f", "finetune", "--datadir", photos, "--run-dir", run, *options)[0])
    lines = stretto("predict", "-f", run, *sample)
    names = {index: path.name for index, path in enumerate(classes)}
    compare("The same, fine-tuned", lines, with_timm(run), names)

    published = download("microsoft/resnet-50")
    model = transformers.AutoModelForImageClassification.from_pretrained(published).eval()
    # Stretto resizes as Pillow does. Torchvision rounds otherwise, which can be worth over 0.005.
    processor = transformers.AutoImageProcessor.from_pretrained(published, backend="pil")
    compare(
        "transformers' ResNet-50",
        stretto("predict", "-f", "finetune", "--weights", published, *sample),
        lambda path: model(**processor(picture(path), return_tensors="pt")).logits.softmax(1)[0],
        model.config.id2label,
    )


def check_texts(scratch: Path) -> None:
    published = download("google-bert/bert-base-uncased")
    saved, run = scratch / "bert", scratch / "texts"
    transformers.AutoModelForMaskedLM.from_pretrained(published).save_pretrained(saved)
    transformers.AutoTokenizer.from_pretrained(published).save_pretrained(saved)
    options = [f"load_path={saved}", "max_duration=1ep", "save_interval=0"]
    print(
        stretto("train", "-f", "bert_finetune", "--datadir", texts, "--run-dir", run, *options)[0]
    )

    with open(texts, newline="") as file:
        sample = [row["text"] for row in csv.DictReader(file)][:30]
    sample.append(" ".join(sample))  # Both must cut it at the same token.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(run).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(run)

    def with_transformers(text: str) -> torch.Tensor:
        tokens = tokenizer(text, truncation=True, return_tensors="pt")
        return model(**tokens).logits.softmax(1)[0]

    lines = stretto("predict", "-f", run, "--", *sample)
    compare("BERT-base, fine-tuned", lines, with_transformers, model.config.id2label)


with tempfile.TemporaryDirectory() as directory:
    check_images(Path(directory))
    check_texts(Path(directory))
