"""Pins the parts of the CIFAR-10 record recipe to their formulas in PyTorch."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from common import fill_with_patterns, fingerprint, pattern, write_golden
from make_models import trace
from torch import nn
from torch_models import Airbench, orthogonalized


def muon(options: dict[str, Any]) -> dict[str, Any]:
    """Four steps at a falling rate, for filters and for a tall matrix."""
    results = []
    beta = options["momentum"]
    for shape in ((6, 4, 3, 3), (9, 4)):
        weight, momentum = pattern(shape, 0), torch.zeros(shape)
        for step in range(4):
            rate = options["lr"] / (step + 1)
            gradient = pattern(shape, 10 + step)
            momentum = beta * momentum + gradient
            direction = gradient + beta * momentum if options["nesterov"] else momentum
            matrix = direction.flatten(1)
            dtype = torch.bfloat16 if options["in_bfloat16"] else torch.float64
            update = orthogonalized(matrix, options["ns_steps"], dtype).double().reshape(shape)
            weight = weight * (1 - rate * options["weight_decay"])
            if options["normalize_weights"]:
                weight = weight * math.sqrt(len(weight)) / weight.norm()
            weight = weight - rate * math.sqrt(max(1, len(matrix) / matrix.shape[1])) * update
        results.append(fingerprint(weight))
    return {"name": "muon", "options": options, "weights": results}


def whitening() -> list[Any]:
    """The filters' signs are free, but their Gram matrix is not."""
    images = pattern((70, 3, 6, 7), 0).cumsum(3) + pattern((70, 1, 1, 1), 1)
    patches = F.unfold(images, 2).transpose(0, 1).flatten(1)
    variances, vectors = torch.linalg.eigh(patches @ patches.T / patches.shape[1])
    filters = vectors.T / (variances[:, None] + 5e-4).sqrt()
    return [fingerprint(filters.abs()), fingerprint(filters.T @ filters)]


def augmented_outputs() -> list[Any]:
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 5 * 6, 4), nn.Tanh()).double()
    fill_with_patterns(network)
    images = pattern((2, 3, 5, 6), 0)
    padded = F.pad(images, (1, 1, 1, 1), "reflect")
    views = [(images, 1 / 4), (padded[:, :, :5, :6], 1 / 8), (padded[:, :, 2:, 2:], 1 / 8)]
    return fingerprint(
        torch.stack([(network(x) + network(x.flip(3))) * w for x, w in views]).sum(0)
    )


if __name__ == "__main__":
    record = {
        "lr": 0.24,
        "momentum": 0.6,
        "nesterov": True,
        "weight_decay": 0,
        "ns_steps": 3,
        "normalize_weights": True,
        "in_bfloat16": False,
    }
    plain = {"nesterov": False, "weight_decay": 0.1, "ns_steps": 5, "normalize_weights": False}
    changes: list[dict[str, Any]] = [{}, plain, {"momentum": 0}, {"in_bfloat16": True}]
    network = Airbench((32, 40, 40))
    fill_with_patterns(network)
    write_golden(
        "record",
        {
            "muon": [muon(record | change) for change in changes],
            "whitening": whitening(),
            "augmented_outputs": augmented_outputs(),
            "network": trace(network, 3, 32),
        },
    )
