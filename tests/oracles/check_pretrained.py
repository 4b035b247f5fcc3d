"""Compares Stretto with timm on its published ResNets, and remakes tests/golden/timm_logits.

It needs `timm` too. The folder is one that scripts/fetch-pretrained has filled.
"""

import argparse
import json
import subprocess
from pathlib import Path

import timm
import torch
from common import GOLDEN, pattern
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

PREPARE = transforms.Compose(
    [
        transforms.Resize(256),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--stretto", default=GOLDEN / "../../build/release/bin/stretto")
    arguments = parser.parse_args()

    blocks = torch.nn.functional.interpolate(pattern((2, 3, 14, 14), 0, -2, 2).float(), 224)
    images = blocks + pattern((2, 3, 224, 224), 1, -0.3, 0.3).float()
    photos = torch.stack([PREPARE(Image.open(path).convert("RGB")) for path in arguments.photos])
    logits = {}
    disagreements = 0
    for architecture in ("resnet18", "resnet50"):
        name = f"{architecture}.a1_in1k"
        model = timm.create_model(architecture).eval()
        model.load_state_dict(load_file(arguments.folder / name / "model.safetensors"))
        logits[name] = model(images)
        command = [
            arguments.stretto,
            "predict",
            "-f",
            "resnet50_baseline",
            "--weights",
            arguments.folder / name,
            f"model.resnet.model_name={architecture}",
            *arguments.photos,
        ]
        lines = subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True
        ).stdout.splitlines()
        for line, theirs in zip(lines, model(photos).softmax(1), strict=True):
            ours = json.loads(line)
            disagreements += ours["index"] != theirs.argmax().item()
            print(f"{name} {Path(ours['input']).name}: {ours['class']} ({ours['index']})", end=" ")
            print(f"{ours['probability']:.4f}; timm {theirs.argmax()} {theirs.max():.4f}")
    save_file(logits, GOLDEN / "timm_logits.safetensors")
    if disagreements:
        raise SystemExit(f"{disagreements} top classes differ")


if __name__ == "__main__":
    main()
