"""What `stretto bench step` does, in channels-last PyTorch or in `transformers`.

Prints the same JSON keys.
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

sys.path.append(str(Path(__file__).resolve().parent / "../../tests/oracles"))
from torch_models import Airbench, ResNetCifar, orthogonalized


class Blur(nn.Conv2d):
    """What Composer's BlurPool puts before a strided convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3, padding=1, groups=channels, bias=False)
        taps = torch.tensor([0.25, 0.5, 0.25])
        self.weight.requires_grad_(False).copy_(taps.outer(taps))


def apply_blurpool(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Conv2d) and child.stride != (1, 1) and child.in_channels >= 16:
            setattr(module, name, nn.Sequential(Blur(child.in_channels), child))
        else:
            apply_blurpool(child)


def make_model(name: str) -> tuple[nn.Module, int, int]:
    """With the side of its images, and its number of classes."""
    if name == "airbench":
        return Airbench(), 32, 10
    if name.startswith("resnet_"):
        return ResNetCifar(int(name.removeprefix("resnet_"))), 32, 10
    if name == "vit_base":
        from timm import create_model  # The other models can do without it.

        return create_model("vit_base_patch16_224"), 224, 1000
    from torchvision.models import get_model  # The small models can do without it.

    return get_model(name), 224, 1000


def make_update(model: nn.Module) -> Callable[[], object]:
    """SGD; AdamW for a transformer; or what the recipe cifar10_fast has."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if hasattr(model, "pos_embed"):
        adamw = torch.optim.AdamW(weights, 1e-4, fused=True)
        return lambda: adamw.step()
    if not isinstance(model, Airbench):
        sgd = torch.optim.SGD(weights, 0.01, 0.9, weight_decay=5e-4, fused=True)
        return lambda: sgd.step()
    others = [weight for weight in weights if weight.dim() != 4]
    sgd = torch.optim.SGD(others, 0.01, 0.85, weight_decay=4e-5, nesterov=True, fused=True)
    momenta = {weight: torch.zeros_like(weight) for weight in weights if weight.dim() == 4}

    def update() -> None:
        sgd.step()
        for weight, momentum in momenta.items():
            direction = weight.grad.add(momentum.mul_(0.6).add_(weight.grad), alpha=0.6)
            change = orthogonalized(direction.flatten(1), 3, torch.float32)
            weight.data.mul_(len(weight) ** 0.5 / weight.data.norm())
            weight.data.sub_(change.view(weight.shape), alpha=0.24)

    return update


def make_bert_step(arguments: argparse.Namespace, device: str) -> Callable[[], object]:
    from transformers import BertConfig, BertForMaskedLM  # The other models can do without it.

    layers, heads = {"bert_base": (12, 12), "bert_large": (24, 16)}[arguments.model]
    config = BertConfig(
        num_hidden_layers=layers,
        num_attention_heads=heads,
        hidden_size=64 * heads,
        intermediate_size=256 * heads,
    )
    model = BertForMaskedLM(config).train().to(device)
    ids = torch.randint(config.vocab_size, (arguments.batch_size, arguments.seq_length))
    real = round(arguments.seq_length * (1 - arguments.padding))
    mask = (torch.arange(arguments.seq_length) < real).expand_as(ids)
    labels = torch.where(mask & (torch.rand(ids.shape) < 0.15), ids, -100)
    batch = {"input_ids": ids, "labels": labels}
    if arguments.padding:  # Without a mask, it takes its fastest attention.
        batch["attention_mask"] = mask.long()
    batch = {key: value.to(device) for key, value in batch.items()}
    adamw = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    run = torch.compile(model, mode=arguments.compile) if arguments.compile else model

    def step() -> None:
        adamw.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=arguments.precision == "amp_bf16"):
            loss = run(**batch).loss
        loss.backward()
        adamw.step()

    return step


def make_step(arguments: argparse.Namespace, device: str) -> Callable[[], object]:
    if arguments.model.startswith("bert"):
        return make_bert_step(arguments, device)
    model, side, classes = make_model(arguments.model)
    if arguments.blurpool:
        apply_blurpool(model)
    model.train(not arguments.inference).to(device, memory_format=torch.channels_last)
    side = arguments.image_size or side
    images = torch.randn(arguments.batch_size, 3, side, side, device=device)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(classes, (arguments.batch_size,), device=device)
    is_narrow = arguments.precision == "amp_bf16"

    def forward(images: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=is_narrow):
            logits: Tensor = model(images)
            return logits if arguments.inference else F.cross_entropy(logits, labels)

    run = torch.compile(forward, mode=arguments.compile) if arguments.compile else forward
    if arguments.inference:
        torch.set_grad_enabled(False)
        return lambda: run(images, labels)
    update = make_update(model)

    def step() -> None:
        model.zero_grad()
        torch.autograd.backward(run(images, labels))
        update()

    return step


def peak_rss_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="such as resnet_56, airbench or bert_base")
    for flag in ("--batch-size", "--steps", "--warmup-steps"):
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--seq-length", type=int, default=128)
    parser.add_argument("--padding", type=float, default=0, help="its share of each row")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "amp_bf16"], default="fp32")
    parser.add_argument("--inference", action="store_true")
    parser.add_argument("--blurpool", action="store_true")
    parser.add_argument("--compile", metavar="MODE", help="a mode of torch.compile")
    parser.add_argument(
        "--on-demand",
        action="store_true",
        help="print a line when warm, and then measure once for each line of input",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    on_gpu = arguments.device == "gpu"
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    step = make_step(arguments, "cuda" if on_gpu else "cpu")
    hardware = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} threads"

    def timed_step() -> float:
        start = time.perf_counter()
        step()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(arguments.warmup_steps):
        timed_step()
    if arguments.on_demand:
        print("warm", flush=True)
    for _ in sys.stdin if arguments.on_demand else ["once"]:
        median = statistics.median(timed_step() for _ in range(arguments.steps))
        result = {
            "samples_per_sec": arguments.batch_size / median,
            "peak_rss_mb": peak_rss_mb(),
            "device": f"PyTorch {torch.__version__}; {hardware}",
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
