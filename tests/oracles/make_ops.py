"""Runs the op cases, as stretto_list_op_cases prints them to standard input, in PyTorch."""

import json
import string
import sys
from typing import Any

import torch
from common import fingerprint, pattern, write_golden
from composer.algorithms.blurpool import blur_2d
from torch import Tensor
from torch.nn import functional as F

COTANGENT_SEED = 500


def blur(x: Tensor, stride: int | tuple[int, int]) -> Tensor:
    taps = torch.tensor([1, 2, 1], dtype=x.dtype) / 4
    blurred: Tensor = blur_2d(x, stride=stride, filter=taps.outer(taps)[None, None])
    return blurred


def stage(x: Tensor, conv: Tensor | None, weight: Tensor, bias: Tensor, stride: int = 1) -> Tensor:
    convolved = x if conv is None else F.conv2d(x, conv, None, stride, 1)
    return F.batch_norm(convolved, None, None, weight, bias, training=True)


def run(case: dict[str, Any]) -> list[Any]:
    inputs = []
    for seed, spec in enumerate(case["inputs"]):
        values = pattern(spec["shape"], seed, spec["low"], spec["high"])
        is_index = spec["is_index"]
        inputs.append(values.floor().long() if is_index else values)
        inputs[-1].requires_grad_(spec["is_variable"])
    names = {"torch": torch, "F": F, "blur": blur, "stage": stage}
    output = eval(case["torch"], names | dict(zip(string.ascii_lowercase, inputs, strict=False)))
    if not output.is_floating_point():
        return [fingerprint(output)]
    variables = [x for x in inputs if x.requires_grad]
    gradients = torch.autograd.grad(output, variables, pattern(output.shape, COTANGENT_SEED))
    return [fingerprint(x) for x in (output, *gradients)]


if __name__ == "__main__":
    write_golden("ops", {case["name"]: run(case) for case in json.load(sys.stdin)})
