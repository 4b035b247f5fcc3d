"""What `stretto bench step` does, in eager channels-last PyTorch. Prints the same JSON keys."""

import argparse
import json
import re
import statistics
import sys
import time
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "oracles"))
from torch_models import ResNetCifar


def peak_rss_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="such as resnet_56")
    for flag in ("--batch-size", "--steps", "--warmup-steps"):
        parser.add_argument(flag, type=int, required=True)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = ResNetCifar(int(arguments.model.removeprefix("resnet_")))
    for weight in model.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    images = torch.randn(arguments.batch_size, 3, 32, 32).to(memory_format=torch.channels_last)
    labels = torch.randint(10, (arguments.batch_size,))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True)

    seconds = []
    for _ in range(arguments.warmup_steps + arguments.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(model(images), labels))
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[arguments.warmup_steps :])
    result = {
        "samples_per_sec": arguments.batch_size / median,
        "peak_rss_mb": peak_rss_mb(),
        "device": f"PyTorch {torch.__version__}; {torch.get_num_threads()} threads",
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
