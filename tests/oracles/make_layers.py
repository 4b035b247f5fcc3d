"""Pins layers to PyTorch's: their parameters' names, their outputs and all their gradients."""

import string
import warnings
from typing import Any

import torch
from common import fill_with_patterns, fingerprint, pattern, write_golden
from torch import Tensor, nn

# The module m, its call, and the shapes of a, b and c. tests/testing/layer_cases.h has the same.
CASES = {
    "conv1d": (
        "nn.Conv1d(4, 6, 3, 2, 1, groups=2)",
        "m(a)",
        [[2, 4, 9]],
    ),
    "conv3d": (
        "nn.Conv3d(2, 3, (2, 3, 1), padding=1, bias=False)",
        "m(a)",
        [[2, 2, 3, 4, 2]],
    ),
    "conv_transpose1d": (
        "nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2)",
        "m(a)",
        [[2, 4, 5]],
    ),
    "conv_transpose2d": (
        "nn.ConvTranspose2d(3, 2, 4, 2, 1)",
        "m(a)",
        [[2, 3, 3, 4]],
    ),
    "conv_transpose3d": (
        "nn.ConvTranspose3d(2, 3, 2, 2)",
        "m(a)",
        [[1, 2, 2, 3, 2]],
    ),
    "small_layers": (
        "nn.Sequential(nn.InstanceNorm2d(4, affine=True), nn.PixelShuffle(2), nn.RMSNorm(6, "
        "1e-4), nn.GLU(), nn.Identity(), nn.ELU(0.5))",
        "m(a)",
        [[2, 4, 2, 3]],
    ),
    "lstm": (
        "nn.LSTM(3, 4)",
        "joined(m(a))",
        [[5, 2, 3]],
    ),
    "stacked_lstm": (
        "nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)",
        "joined(packed(m, a, [2, 5, 4], (b, c)))",
        [[3, 5, 3], [4, 3, 4], [4, 3, 4]],
    ),
    "stacked_gru": (
        "nn.GRU(3, 4, 2, bidirectional=True)",
        "joined(packed(m, a, [1, 4], b))",
        [[4, 2, 3], [4, 2, 4]],
    ),
    "lstm_cell": (
        "nn.LSTMCell(3, 4, bias=False)",
        "joined(m(a, m(a)))",
        [[2, 3]],
    ),
    "gru_cell": (
        "nn.GRUCell(3, 4)",
        "m(a, m(a))",
        [[2, 3]],
    ),
    "attention": (
        "nn.MultiheadAttention(16, 2)",
        "joined(m(a, b, b, padding(2, 4), True, c, False))",
        [[3, 2, 16], [4, 2, 16], [4, 3, 4]],
    ),
    "cross_attention": (
        "nn.MultiheadAttention(6, 3, bias=False, kdim=4, vdim=5, batch_first=True)",
        "m(a, b, c, attn_mask=future(3, 4))[0]",
        [[2, 3, 6], [2, 4, 4], [2, 4, 5]],
    ),
    "wide_attention": (
        "nn.MultiheadAttention(260, 1)",
        "m(a, a, a, attn_mask=future(3, 3))[0]",
        [[3, 1, 260]],
    ),
    "encoder": (
        "nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 12, 0), 2, None, False)",
        "m(a, src_key_padding_mask=padding(2, 4))",
        [[4, 2, 16]],
    ),
    "decoder": (
        "nn.TransformerDecoder(nn.TransformerDecoderLayer(16, 2, 12, 0, 'gelu', 1e-3, True, "
        "True, False), 2, nn.LayerNorm(16))",
        "m(a, b, future(3, 3), memory_key_padding_mask=padding(2, 4))",
        [[2, 3, 16], [2, 4, 16]],
    ),
}


def joined(parts: Tensor | tuple[Any, ...]) -> Tensor:
    return parts.flatten() if isinstance(parts, Tensor) else torch.cat([joined(x) for x in parts])


def packed(module: nn.RNNBase, x: Tensor, lengths: list[int], state: object) -> object:
    sequences = nn.utils.rnn.pack_padded_sequence(x, lengths, module.batch_first, False)
    output, last = module(sequences, state)
    return nn.utils.rnn.pad_packed_sequence(output, module.batch_first)[0], last


def padding(batch: int, length: int) -> Tensor:
    return torch.arange(length) >= length - torch.arange(batch)[:, None]


def future(queries: int, keys: int) -> Tensor:
    return torch.ones(queries, keys, dtype=torch.bool).triu(1)


def run(constructor: str, call: str, shapes: list[list[int]]) -> dict[str, Any]:
    module = eval(constructor).double()
    fill_with_patterns(module)
    inputs = [pattern(shape, 100 + i).requires_grad_() for i, shape in enumerate(shapes)]
    arguments = dict(zip(string.ascii_lowercase, inputs, strict=False))
    output = eval(call, globals() | arguments | {"m": module})
    gradients = torch.autograd.grad(
        output, [*inputs, *module.parameters()], pattern(output.shape, 500)
    )
    return {
        "names": list(module.state_dict()),
        "shapes": shapes,
        "results": [fingerprint(x) for x in (output, *gradients)],
    }


def plateau_rates() -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.5, patience=2, threshold=0.05, cooldown=1, min_lr=0.05
    )
    rates = []
    for step, noise in enumerate(pattern([40], 0, 0, 0.2).tolist()):
        scheduler.step(1 + 2 / (step + 1) + noise)
        rates.append(optimizer.param_groups[0]["lr"])
    return rates


warnings.filterwarnings("ignore", "Support for mismatched")
layers = {name: run(*case) for name, case in CASES.items()}
write_golden("layers", layers | {"plateau": plateau_rates()}, packages=["torch"])
