"""Runs the op cases, as stretto_list_op_cases prints them to standard input, in PyTorch."""

import json
import string
import sys
from collections.abc import Sequence
from typing import Any

import torch
from common import fingerprint, pattern, write_golden
from composer.algorithms.alibi.attention_surgery_functions.utils import _get_alibi_head_slopes
from composer.algorithms.blurpool import blur_2d
from draws import Generator
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F

COTANGENT_SEED = 500
DROPOUT_SEED = 2**40 + 7


def blur(x: Tensor, stride: int | tuple[int, int]) -> Tensor:
    taps = torch.tensor([1, 2, 1], dtype=x.dtype, device=x.device) / 4
    blurred: Tensor = blur_2d(x, stride=stride, filter=taps.outer(taps)[None, None])
    return blurred


def stage(x: Tensor, conv: Tensor | None, weight: Tensor, bias: Tensor, stride: int = 1) -> Tensor:
    convolved = x if conv is None else F.conv2d(x, conv, None, stride, 1)
    return F.batch_norm(convolved, None, None, weight, bias, training=True)


def kept(shape: Sequence[int], probability: float, like: Tensor) -> Tensor:
    """The factors of Stretto's dropout."""
    draws = Generator(DROPOUT_SEED, 2**33 + 5).rand(shape, dtype=torch.double, device=like.device)
    return (draws < 1 - probability).to(like.dtype) / (1 - probability)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    lengths: Tensor | None = None,
    causal: bool = False,
    alibi: bool = False,
    scale: float | None = None,
    offset: int = 0,
    bias: Tensor | None = None,
) -> Tensor:
    """PyTorch's attention, for [B, T, heads, D]."""
    i = torch.arange(query.shape[1], device=query.device)[:, None] + offset
    j = torch.arange(key.shape[1], device=query.device)
    slopes = torch.tensor(_get_alibi_head_slopes(query.shape[2]), device=query.device)
    mask = (-slopes.to(query.dtype)[:, None, None] * (i - j).abs() * alibi)[None]
    if bias is not None:
        mask = mask + bias
    if causal:
        mask = mask.masked_fill(j > i, -torch.inf)
    if lengths is not None:
        mask = mask.masked_fill(j >= lengths[:, None, None, None], -torch.inf)
    group = query.shape[2] // key.shape[2]
    key, value = (x.repeat_interleave(group, 2) for x in (key, value))
    heads = [x.transpose(1, 2) for x in (query, key, value)]
    return F.scaled_dot_product_attention(*heads, attn_mask=mask, scale=scale).transpose(1, 2)


def attend_packed(query: Tensor, key: Tensor, value: Tensor, lengths: list[int]) -> Tensor:
    pieces = zip(*(x[None].split(lengths, 1) for x in (query, key, value)), strict=True)
    return torch.cat([attend(q, k, v, alibi=True)[0] for q, k, v in pieces if q.shape[1]])


def attend_dropping(query: Tensor, key: Tensor, value: Tensor, probability: float) -> Tensor:
    scores = torch.einsum("bihd,bjhd->bihj", query, key) / query.shape[-1] ** 0.5
    keys = key.shape[1]
    factors = kept([*scores.shape[:3], keys + -keys % 4], probability, scores)[..., :keys]
    return torch.einsum("bihj,bjhd->bihd", scores.softmax(-1) * factors, value)


def evaluate(case: dict[str, Any], inputs: list[Tensor]) -> Tensor:
    helpers = (blur, stage, kept, attend, attend_packed, attend_dropping)
    names = {"torch": torch, "F": F} | {helper.__name__: helper for helper in helpers}
    arguments = dict(zip(string.ascii_lowercase, inputs, strict=False))
    output: Tensor = eval(case["torch"], names | arguments)
    return output


def autocast_type(case: dict[str, Any], dtype: torch.dtype, device: str = "cuda") -> str:
    """The type of the result under autocast to float16. Fake tensors need no GPU for that."""
    torch.set_autocast_dtype(device, torch.float16)
    torch.set_autocast_enabled(device, True)
    try:
        with FakeTensorMode():
            inputs = [
                torch.empty(x["shape"], dtype=torch.long if x["is_index"] else dtype, device=device)
                for x in case["inputs"]
            ]
            return str(evaluate(case, inputs).dtype).removeprefix("torch.")
    except RuntimeError as error:
        if "unsafe to autocast" in str(error):
            return "refused"
        if "CUDA driver" not in str(error):
            raise
        # Views and depthwise convolutions ask the driver. The CPU has the same rules for them.
        return autocast_type(case, dtype, "cpu")
    finally:
        torch.set_autocast_enabled(device, False)


def run(case: dict[str, Any]) -> list[Any]:
    inputs = []
    for seed, spec in enumerate(case["inputs"]):
        values = pattern(spec["shape"], seed, spec["low"], spec["high"])
        is_index = spec["is_index"]
        inputs.append(values.floor().long() if is_index else values)
        inputs[-1].requires_grad_(spec["is_variable"])
    output = evaluate(case, inputs)
    if not output.is_floating_point():
        return [fingerprint(output)]
    variables = [x for x in inputs if x.requires_grad]
    gradients = torch.autograd.grad(output, variables, pattern(output.shape, COTANGENT_SEED))
    return [fingerprint(x) for x in (output, *gradients)]


if __name__ == "__main__":
    cases = json.load(sys.stdin)
    write_golden("ops", {case["name"]: run(case) for case in cases})
    dtypes = (torch.float32, torch.float16)
    write_golden("autocast", {c["name"]: [autocast_type(c, t) for t in dtypes] for c in cases})
