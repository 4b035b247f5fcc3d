"""One rank of ResNet-56 under DistributedDataParallel over Gloo. Prints its samples per second."""

import argparse
import statistics
import time

import torch
from torch import distributed
from torch.nn import functional as F
from torch_step import make_model, make_update


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--rank", "--world-size", "--batch-size", "--steps", "--warmup-steps"):
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--meeting-file", required=True)
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo",
        f"file://{arguments.meeting_file}",
        rank=arguments.rank,
        world_size=arguments.world_size,
    )
    plain, side, classes = make_model("resnet_56")
    plain.to(memory_format=torch.channels_last)
    model = torch.nn.parallel.DistributedDataParallel(plain, gradient_as_bucket_view=True)
    forward = torch.compile(model) if arguments.compile else model
    update = make_update(model)
    images = torch.randn(arguments.batch_size, 3, side, side)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(classes, (arguments.batch_size,))

    def timed_step() -> float:
        start = time.perf_counter()
        model.zero_grad()
        torch.autograd.backward(F.cross_entropy(forward(images), labels))
        update()
        return time.perf_counter() - start

    seconds = [timed_step() for _ in range(arguments.warmup_steps + arguments.steps)]
    samples = arguments.batch_size * arguments.world_size
    print(samples / statistics.median(seconds[arguments.warmup_steps :]))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
