"""Models as users write them, from plain operations. plain_models.cpp has the same in Stretto.

Each function adds its parameters and its batch to a store, and returns what computes the loss.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Loss = Callable[[], Tensor]


class Store(dict[str, Tensor]):
    """The parameters, and the batch, whose names start with "data"."""

    def add(self, name: str, *shape: int, bias: bool = False, gain: float = 1) -> None:
        bound = gain / math.sqrt(math.prod(shape[1:]))
        self[name] = torch.empty(shape).uniform_(-bound, bound)
        if bias:
            self[f"{name}.bias"] = torch.empty(shape[0]).uniform_(-bound, bound)

    def add_normalized(self, name: str, *shape: int) -> None:
        self.add(name, *shape)
        self[f"{name}.scale"], self[f"{name}.shift"] = torch.ones(shape[0]), torch.zeros(shape[0])

    def dense(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self[name], self[f"{name}.bias"])


def coordinate_network(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.rand(16384, 2), torch.rand(16384, 3)
    for i in range(4):
        p.add(f"layer{i}", 128, 128 if i else 2, bias=True, gain=0.08 if i else 0.7)
    p.add("out", 3, 128, bias=True)

    def loss() -> Tensor:
        x = p["data"]
        for i in range(4):
            x = torch.sin(30 * p.dense(f"layer{i}", x))
        return F.mse_loss(p.dense("out", x), p["data.target"])

    return loss


def lstm_cell(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randn(64, 32, 256), torch.rand(64, 32, 256)
    p.add("input", 1024, 256, bias=True)
    p.add("hidden", 1024, 256, bias=True)

    def loss() -> Tensor:
        h = c = torch.zeros(32, 256)
        outputs = []
        for t in range(64):
            gates = (p.dense("input", p["data"][t]) + p.dense("hidden", h)).chunk(4, 1)
            c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[2].tanh()
            h = gates[3].sigmoid() * c.tanh()
            outputs.append(h)
        return F.mse_loss(torch.stack(outputs), p["data.target"])

    return loss


def decoder(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randint(2048, (8, 128)), torch.randint(2048, (8, 128))
    p["tokens"] = torch.randn(2048, 256)
    p.add("head", 2048, 256)
    for i in range(4):
        p[f"first{i}"], p[f"second{i}"] = torch.ones(256), torch.ones(256)
        for name, outputs in {"qkv": 768, "out": 256, "gate": 688, "up": 688}.items():
            p.add(f"{name}{i}", outputs, 256)
        p.add(f"down{i}", 256, 688)

    def rms(x: Tensor, weight: Tensor) -> Tensor:
        return x * (x.pow(2).mean(-1, True) + 1e-6).rsqrt() * weight

    def loss() -> Tensor:
        future = torch.ones(128, 128, dtype=torch.bool).triu(1)
        x = F.embedding(p["data"], p["tokens"])
        for i in range(4):
            joined = F.linear(rms(x, p[f"first{i}"]), p[f"qkv{i}"])
            query, key, value = joined.view(8, 128, 3, 4, 64).permute(2, 0, 3, 1, 4).unbind()
            scores = (query @ key.mT / 8).masked_fill(future, -math.inf)
            x = x + F.linear((scores.softmax(-1) @ value).transpose(1, 2).flatten(2), p[f"out{i}"])
            y = rms(x, p[f"second{i}"])
            gated = F.silu(F.linear(y, p[f"gate{i}"])) * F.linear(y, p[f"up{i}"])
            x = x + F.linear(gated, p[f"down{i}"])
        return F.cross_entropy(F.linear(x, p["head"]).flatten(0, 1), p["data.target"].flatten())

    return loss


def inverted_residuals(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randn(32, 3, 32, 32), torch.randint(10, (32,))
    p.add("stem", 32, 3, 3, 3)
    p.add("out", 10, 32, bias=True)
    for i in range(4):
        p.add_normalized(f"widen{i}", 128, 32, 1, 1)
        p.add_normalized(f"depthwise{i}", 128, 1, 3, 3)
        p.add_normalized(f"narrow{i}", 32, 128, 1, 1)

    def block(name: str, x: Tensor, padding: int = 0, groups: int = 1) -> Tensor:
        y = F.conv2d(x, p[name], padding=padding, groups=groups)
        return F.batch_norm(y, None, None, p[f"{name}.scale"], p[f"{name}.shift"], training=True)

    def loss() -> Tensor:
        x = F.conv2d(p["data"], p["stem"], padding=1)
        for i in range(4):
            y = F.relu6(block(f"depthwise{i}", F.relu6(block(f"widen{i}", x)), 1, 128))
            x = x + block(f"narrow{i}", y)
        return F.cross_entropy(p.dense("out", x.mean((2, 3))), p["data.target"])

    return loss


def policy(p: Store) -> Loss:
    p["data"], p["data.action"] = torch.randn(64, 8), torch.randint(4, (64, 1))
    p["data.old"] = torch.randn(64, 1) / 5 - math.log(4)
    p["data.advantage"], p["data.target"] = torch.randn(64, 1), torch.randn(64, 1)
    p.add("first", 64, 8, bias=True)
    for name, outputs in {"second": 64, "actor": 4, "critic": 1}.items():
        p.add(name, outputs, 64, bias=True)

    def loss() -> Tensor:
        x = p.dense("second", p.dense("first", p["data"]).tanh()).tanh()
        logs = p.dense("actor", x).log_softmax(1)
        ratio = (logs.gather(1, p["data.action"]) - p["data.old"]).exp()
        advantage = p["data.advantage"]
        clipped = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        error = F.mse_loss(p.dense("critic", x), p["data.target"])
        return -clipped.mean() + error + 0.01 * (logs.exp() * logs).sum(1).mean()

    return loss


def u_net(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randn(8, 3, 64, 64), torch.randn(8, 3, 64, 64)
    down = {"fine": (32, 3), "middle": (64, 32), "coarse": (128, 64)}
    for name, channels in (down | {"middle_again": (64, 192), "fine_again": (32, 96)}).items():
        p.add_normalized(name, *channels, 3, 3)
    p.add("out", 3, 32, 1, 1)

    def block(name: str, x: Tensor) -> Tensor:
        y = F.conv2d(x, p[name], padding=1)
        return F.silu(F.group_norm(y, 8, p[f"{name}.scale"], p[f"{name}.shift"]))

    def up(x: Tensor, skip: Tensor) -> Tensor:
        return torch.cat([F.interpolate(x, scale_factor=2), skip], 1)

    def loss() -> Tensor:
        fine = block("fine", p["data"])
        middle = block("middle", F.max_pool2d(fine, 2))
        coarse = block("coarse", F.max_pool2d(middle, 2))
        x = block("fine_again", up(block("middle_again", up(coarse, middle)), fine))
        return F.mse_loss(F.conv2d(x, p["out"]), p["data.target"])

    return loss


def two_towers(p: Store) -> Loss:
    for name in ("user", "item"):
        p[f"data.{name}"], p[name] = torch.randint(10000, (512, 8)), torch.randn(10000, 64)
        p.add(f"{name}.first", 256, 64, bias=True)
        p.add(f"{name}.second", 64, 256, bias=True)

    def tower(name: str) -> Tensor:
        x = F.embedding(p[f"data.{name}"], p[name]).mean(1)
        return F.normalize(p.dense(f"{name}.second", p.dense(f"{name}.first", x).relu()))

    return lambda: F.cross_entropy(tower("user") @ tower("item").T * 20, torch.arange(512))


def sensor_classifier(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randn(64, 6, 256), torch.randint(6, (64,))
    for i, channels in enumerate([(32, 6), (64, 32), (128, 64)]):
        p.add(f"conv{i}", *channels, 5, bias=True)
    p.add("out", 6, 128, bias=True)

    def loss() -> Tensor:
        x = p["data"]
        for i in range(3):
            y = F.conv1d(x, p[f"conv{i}"], p[f"conv{i}.bias"], padding=2)
            x = F.max_pool1d(F.leaky_relu(y), 2)
        return F.cross_entropy(p.dense("out", x.mean(2)), p["data.target"])

    return loss


def mixer(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randn(32, 49, 96), torch.randint(10, (32,))
    p.add("out", 10, 96, bias=True)
    for i in range(4):
        for name, (size, hidden) in {"tokens": (49, 100), "channels": (96, 384)}.items():
            p.add(f"{name}{i}.first", hidden, size, bias=True)
            p.add(f"{name}{i}.second", size, hidden, bias=True)

    def mlp(name: str, x: Tensor) -> Tensor:
        return p.dense(f"{name}.second", F.gelu(p.dense(f"{name}.first", x)))

    def loss() -> Tensor:
        x = p["data"]
        for i in range(4):
            x = x + mlp(f"tokens{i}", F.layer_norm(x, [96]).mT).mT
            x = x + mlp(f"channels{i}", F.layer_norm(x, [96]))
        return F.cross_entropy(p.dense("out", x.mean(1)), p["data.target"])

    return loss


def lstm_layer(p: Store) -> Loss:
    p["data"], p["data.target"] = torch.randn(64, 32, 256), torch.rand(64, 32, 256)
    lstm = torch.nn.LSTM(256, 256)
    p.update(lstm.named_parameters())
    return lambda: F.mse_loss(lstm(p["data"])[0], p["data.target"])


PLAIN_MODELS = (
    coordinate_network,
    lstm_cell,
    decoder,
    inverted_residuals,
    policy,
    u_net,
    two_towers,
    sensor_classifier,
    mixer,
)
