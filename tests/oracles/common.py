"""What the oracle scripts share with tests/testing: input patterns and fingerprints."""

import json
import math
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

GOLDEN = Path(__file__).resolve().parents[1] / "golden"


def pattern(shape: Sequence[int], seed: int, low: float = -1, high: float = 1) -> Tensor:
    hashes = (torch.arange(math.prod(shape)) + 1 + seed * 1_000_003) % 2**32
    for _ in range(3):
        hashes = ((hashes ^ (hashes >> 15)) * 2_654_435_761) & (2**32 - 1)
    values = low + (high - low) * (hashes >> 8).double() * 2**-24
    return values.float().double().reshape(tuple(shape))


def label_pattern(shape: Sequence[int], seed: int, classes: int) -> Tensor:
    return pattern(shape, seed, 0, classes).long()


def fill_with_patterns(module: nn.Module) -> None:
    for seed, (name, parameter) in enumerate(module.named_parameters()):
        bound = math.sqrt(3 / parameter[0].numel()) if parameter.dim() > 1 else 0.25
        centre = 0.75 if parameter.dim() == 1 and name.endswith("weight") else 0
        parameter.detach().copy_(pattern(parameter.shape, seed, centre - bound, centre + bound))


def fingerprint(tensor: Tensor) -> list[Any]:
    """The shape, the norm and two projections: small to store, and any change moves them."""
    values = tensor.detach().double()
    projections = [(values * pattern(values.shape, seed)).sum() for seed in (902, 903)]
    numbers = [values.square().sum().sqrt(), *projections]
    return [list(values.shape), *(float(f"{number.item():.12g}") for number in numbers)]


def write_golden(
    name: str, data: dict[str, Any] | list[Any], packages: Sequence[str] = ("torch", "mosaicml")
) -> None:
    """One entry to a line, so that a change shows as a small difference."""

    def compact(value: object) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    if isinstance(data, dict):
        body = "{\n" + ",\n".join(f"{compact(k)}:{compact(v)}" for k, v in data.items()) + "\n}"
    else:
        body = "[\n" + ",\n".join(map(compact, data)) + "\n]"
    made_with = compact({package: version(package) for package in packages})
    (GOLDEN / f"{name}.json").write_text(f'{{"made_with":{made_with},"data":{body}}}\n')
