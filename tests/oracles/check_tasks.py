"""Compares `stretto predict -m` with each published model's own pipeline, and loads what
`stretto finetune` writes in transformers, timm and sentence-transformers.

It needs the packages in requirements-tasks.txt, a few photographs, and the Hugging Face hub.
"""

import argparse
import csv
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
import transformers as hf
from PIL import Image
from sentence_transformers import SentenceTransformer
from torch import Tensor

STRETTO = Path(__file__).resolve().parents[2] / "build/release/bin/stretto"
TEXTS = [
    "Angela Merkel met the directors of Siemens in Zürich, and wasn't impressed.",
    "A dull film.",
    "It is the finest thing that Studio Ghibli has made since it left Tokyo. " * 9,
]
MASKED = ["The capital of France is {}.", "She said, " * 40 + "a {} is a small animal."]
PUBLISHED = {
    "timm": [
        "timm/resnet18.a1_in1k",
        "timm/resnet50.a1_in1k",
        "timm/efficientnet_b0.ra_in1k",
        "timm/mobilenetv3_large_100.ra_in1k",
        "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    ],
    "image-classification": ["microsoft/resnet-50", "google/vit-base-patch16-224"],
    "image-feature-extraction": ["facebook/dinov2-small"],
    "fill-mask": [
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "answerdotai/ModernBERT-base",
    ],
    "text-classification": ["distilbert/distilbert-base-uncased-finetuned-sst-2-english"],
    "token-classification": ["dslim/bert-base-NER"],
    "sentences": ["sentence-transformers/all-MiniLM-L6-v2"],
}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FINETUNED = [
    ("timm", "timm/resnet18.a1_in1k", "photos"),
    ("timm", "timm/mobilenetv3_small_100.lamb_in1k", "photos"),
    ("timm", "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", "photos"),
    ("image-classification", "facebook/dinov2-small", "photos"),
    ("image-classification", "google/vit-base-patch16-224", "flags.csv"),
    ("text-classification", "FacebookAI/roberta-base", "labels.csv"),
    ("text-classification", "answerdotai/ModernBERT-base", "labels.csv"),
    ("text-classification", "distilbert/distilbert-base-uncased", "several.csv"),
    ("text-classification", "FacebookAI/roberta-base", "judged.csv"),
    ("text-classification", MINILM, "scores.csv"),
    ("token-classification", "FacebookAI/roberta-base", "tags.jsonl"),
    ("sentences", MINILM, "pairs.csv"),
]


def stretto(*arguments: str) -> list[dict[str, Any]]:
    finished = subprocess.run([STRETTO, *arguments], capture_output=True, text=True)
    if finished.returncode != 0:
        raise SystemExit(finished.stderr)
    return [json.loads(line) for line in finished.stdout.splitlines()]


def timm_errors(model: str, photos: list[str]) -> Iterator[float]:
    source = "local-dir" if Path(model).is_dir() else "hf-hub"
    network = timm.create_model(f"{source}:{model}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    for photo, ours in zip(photos, stretto("predict", "-m", model, *photos), strict=True):
        shares = network(prepare(Image.open(photo).convert("RGB"))[None])[0].softmax(0)
        yield from (abs(shares[one["index"]].item() - one["probability"]) for one in ours["top"])


def embedding_errors(model: str, inputs: list[str], theirs: Tensor) -> Iterator[float]:
    ours = torch.tensor([line["embedding"] for line in stretto("predict", "-m", model, *inputs)])
    yield (ours - theirs).abs().max().item()


def errors(kind: str, model: str, photos: list[str]) -> Iterator[float]:
    if kind == "timm":
        yield from timm_errors(model, photos)
        return
    if kind == "sentences":
        vectors = SentenceTransformer(model).encode(TEXTS, convert_to_tensor=True)
        yield from embedding_errors(model, TEXTS, vectors)
        return
    pipeline = hf.pipeline(kind, model)
    if kind == "image-feature-extraction":
        vectors = torch.cat([pipeline(photo, pool=True, return_tensors=True) for photo in photos])
        yield from embedding_errors(model, photos, vectors)
        return
    inputs = photos if kind.startswith("image") else TEXTS
    if kind == "text-classification":
        inputs = [*inputs, f"{TEXTS[0]} [SEP] {TEXTS[1]}"]
    if kind == "fill-mask":
        inputs = [text.format(pipeline.tokenizer.mask_token) for text in MASKED]
    for given, ours in zip(inputs, stretto("predict", "-m", model, *inputs), strict=True):
        if kind == "fill-mask":
            by_id = {one["token"]: one["score"] for one in pipeline(given, top_k=20)}
            yield from (abs(by_id[t["index"]] - t["probability"]) for t in ours["masks"][0]["top"])
        elif kind == "token-classification":
            tokens = {one["start"]: one for one in reversed(pipeline(given, ignore_labels=[]))}
            for word in ours["words"]:
                token = tokens[word["start"]]
                yield abs(token["score"] - word["probability"]) + (token["entity"] != word["class"])
        else:
            first, _, second = given.partition(" [SEP] ")
            theirs = pipeline({"text": first, "text_pair": second} if second else given, top_k=1000)
            shares = {one["label"]: one["score"] for one in theirs}
            if "score" in ours:
                yield abs(shares["LABEL_0"] - ours["score"])
            yield from (abs(shares[t["class"]] - t["probability"]) for t in ours.get("top", []))


def write_data(folder: Path, photos: list[str]) -> None:
    def table(name: str, *rows: tuple[object, ...]) -> None:
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)

    for i, photo in enumerate(photos):
        (folder / f"photos/{'ab'[i % 2]}").mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, folder / f"photos/{'ab'[i % 2]}")
    flags = [(Path(photo).name, i % 2, i // 2 % 2) for i, photo in enumerate(photos)]
    table("flags.csv", ("image", "odd", "late"), *flags)
    texts = [(f"{i} {TEXTS[i % 2]}", i) for i in range(20)]
    table("labels.csv", ("text", "label"), *((text, "abc"[i % 3]) for text, i in texts))
    table("several.csv", ("text", "labels"), *((t, ["a", "a|b", "c"][i % 3]) for t, i in texts))
    table("judged.csv", ("text", "text_pair", "label"), *((t, "So", "ab"[i % 2]) for t, i in texts))
    table("scores.csv", ("text", "score"), *((text, i / 7) for text, i in texts))
    table("pairs.csv", ("query", "passage"), *((text, f"Number {i}") for text, i in texts))
    tagged = [{"tokens": [str(i), "in", "Rome"], "tags": ["O", "O", "B-LOC"]} for i in range(20)]
    (folder / "tags.jsonl").write_text("".join(json.dumps(line) + "\n" for line in tagged))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", help="at least six")
    parser.add_argument("--only", default="", help="the models or data with this in their name")
    arguments = parser.parse_args()
    photos = arguments.photos
    torch.set_grad_enabled(False)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    failures = 0

    def report(title: str, kind: str, model: str) -> None:
        nonlocal failures
        error = max(errors(kind, model, photos[:3]))
        is_near = error <= (1e-4 if kind in ("sentences", "image-feature-extraction") else 0.005)
        failures += not is_near
        print(f"{title}: {error:.2g}{'' if is_near else ', which is too much'}", flush=True)

    for kind, models in PUBLISHED.items():
        for model in models:
            if arguments.only in model:
                report(model, kind, model)
    with tempfile.TemporaryDirectory() as name:
        write_data(Path(name), photos)
        for kind, model, data in FINETUNED:
            if arguments.only not in f"{model} fine-tuned on {data}":
                continue
            run = f"{name}/run"
            start = ["finetune", "-m", model, "--datadir", f"{name}/{data}", "--run-dir", run]
            stretto(*start, "max_duration=3ba")
            report(f"{model} fine-tuned on {data}", kind, run)
            shutil.rmtree(run)
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
