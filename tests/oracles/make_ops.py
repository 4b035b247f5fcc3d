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


def put(x: Tensor, indices: object, value: Tensor | float) -> Tensor:
    result = x.clone()
    result[indices] = value
    return result


def joined(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def ctc(logits: Tensor, *targets_and_lengths: Tensor, **options: object) -> Tensor:
    """PyTorch's gradient is right only once it has passed through log_softmax."""
    targets, input_lengths, target_lengths = targets_and_lengths
    return F.ctc_loss(logits.log_softmax(2), targets, input_lengths, target_lengths, **options)


def evaluate(case: dict[str, Any], inputs: list[Tensor]) -> Tensor:
    helpers = (blur, stage, kept, attend, attend_packed, attend_dropping, put, joined, ctc)
    modules = {"torch": torch, "F": F, "D": torch.distributions}
    names = modules | {helper.__name__: helper for helper in helpers}
    arguments = dict(zip(string.ascii_lowercase, inputs, strict=False))
    output: Tensor = eval(case["torch"], names | arguments)
    return output


def inputs_of(case: dict[str, Any]) -> list[Tensor]:
    patterns = (
        (pattern(spec["shape"], seed, spec["low"], spec["high"]), spec["is_index"])
        for seed, spec in enumerate(case["inputs"])
    )
    return [values.floor().long() if is_index else values for values, is_index in patterns]


def autocast_type(case: dict[str, Any], dtype: torch.dtype) -> str:
    """The type of the result under autocast to float16. Fake tensors need no GPU for that."""
    real = [x.to(dtype) if x.is_floating_point() else x for x in inputs_of(case)]

    def type_on(device: str, inputs: list[Tensor]) -> str:
        torch.set_autocast_dtype(device, torch.float16)
        torch.set_autocast_enabled(device, True)
        try:
            return str(evaluate(case, inputs).dtype).removeprefix("torch.")
        finally:
            torch.set_autocast_enabled(device, False)

    try:
        with FakeTensorMode():
            return type_on(
                "cuda", [torch.empty(x.shape, dtype=x.dtype, device="cuda") for x in real]
            )
    except (RuntimeError, AssertionError) as error:
        if "unsafe to autocast" in str(error):
            return "refused"
        # Some operations ask the driver or read values. The CPU has the same rules for those.
        return type_on("cpu", real)


def results_of(case: dict[str, Any], inputs: list[Tensor]) -> list[Tensor]:
    """The output, and then the gradients."""
    specs = zip(inputs, case["inputs"], strict=True)
    variables = [x.requires_grad_() for x, s in specs if s["is_variable"] and x.is_floating_point()]
    output = evaluate(case, inputs)
    if not output.is_floating_point() or not variables:
        return [output]
    cotangent = pattern(output.shape, COTANGENT_SEED)
    return [output, *torch.autograd.grad(output, variables, cotangent, materialize_grads=True)]


def unusual_inputs(case: dict[str, Any], kind: str) -> list[Tensor]:
    """The same as in tests/autograd/unusual_inputs.h."""
    inputs = inputs_of(case)
    first = inputs[0]
    if kind == "empty":
        return [x[:0] if x.dim() and x.shape[:1] == first.shape[:1] else x for x in inputs]
    if kind == "integer":
        return [(x * 3).floor().long() if x.is_floating_point() else x for x in inputs]
    if first.is_floating_point():
        first.view(-1)[first.numel() // 2] = torch.nan if kind == "nan" else torch.inf
        if kind == "infinite":
            first.view(-1)[-1] = -torch.inf
    return inputs


def run_unusual(case: dict[str, Any], kind: str) -> list[Any] | None:
    """None if PyTorch refuses them, and for a gradient that is not finite or is that of a NaN."""
    try:
        output, *gradients = results_of(case, unusual_inputs(case, kind))
    except (RuntimeError, ValueError, IndexError, TypeError, ZeroDivisionError):
        return None
    has_numbers = not output.isnan().any()
    marked = output.double().nan_to_num(17, 29, -23)
    finite = [fingerprint(x) if x.isfinite().all() and has_numbers else None for x in gradients]
    return [str(output.dtype).removeprefix("torch."), fingerprint(marked), *finite]


if __name__ == "__main__":
    cases = json.load(sys.stdin)
    write_golden(
        "ops", {c["name"]: [fingerprint(x) for x in results_of(c, inputs_of(c))] for c in cases}
    )
    firsts = {case["torch"]: case for case in reversed(cases)}.values()
    kinds = ("nan", "infinite", "integer", "empty")
    write_golden(
        "unusual_inputs", {c["torch"]: [run_unusual(c, kind) for kind in kinds] for c in firsts}
    )
    dtypes = (torch.float32, torch.float16)
    write_golden("autocast", {c["name"]: [autocast_type(c, t) for t in dtypes] for c in cases})
