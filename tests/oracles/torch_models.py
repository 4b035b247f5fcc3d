"""Composer's CIFAR ResNets and MNIST classifier, and the CIFAR-10 record's network, in PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = conv(inputs, outputs, stride=stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = conv(outputs, outputs)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.shortcut = nn.Sequential()
        if stride != 1:
            self.shortcut.extend([conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        y += self.shortcut(x)
        return F.relu(y, inplace=True)


class ResNetCifar(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        widths = [width for width in (16, 32, 64) for _ in range((depth - 2) // 6)]
        self.conv = conv(3, 16)
        self.bn = nn.BatchNorm2d(16)
        self.blocks = nn.Sequential(*map(BasicBlock, [16, *widths], widths))
        self.fc = nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Tensor:
        features = self.blocks(F.relu(self.bn(self.conv(x)), inplace=True))
        logits: Tensor = self.fc(F.adaptive_avg_pool2d(features, 1).flatten(1))
        return logits


class ResNet9(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def unit(inputs: int, outputs: int) -> list[nn.Module]:
            return [conv(inputs, outputs), nn.BatchNorm2d(outputs, momentum=0.9), nn.ReLU()]

        self.body = nn.Sequential(*unit(3, 64), *unit(64, 128), nn.MaxPool2d(2))
        self.body.extend([BasicBlock(128, 128), *unit(128, 256), nn.MaxPool2d(2)])
        self.body.extend([*unit(256, 256), nn.MaxPool2d(2), BasicBlock(256, 256)])
        self.fc = nn.Linear(256, 10)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.fc(F.adaptive_avg_pool2d(self.body(x), 1).flatten(1))
        return logits


class MnistClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3)
        self.conv2 = nn.Conv2d(16, 32, 3)
        self.bn = nn.BatchNorm2d(32)
        self.fc1 = nn.Linear(512, 32)
        self.fc2 = nn.Linear(32, 10)

    def forward(self, x: Tensor) -> Tensor:
        features = F.relu(self.bn(self.conv2(F.relu(self.conv1(x)))))
        logits: Tensor = self.fc2(F.relu(self.fc1(F.adaptive_avg_pool2d(features, 4).flatten(1))))
        return logits


class Airbench(nn.Sequential):
    """The network of the CIFAR-10 record, with PyTorch's initial weights."""

    def __init__(self, widths: tuple[int, ...] = (64, 256, 256)) -> None:
        super().__init__(nn.Conv2d(3, 24, 2), nn.GELU())
        self[0].weight.requires_grad_(False)
        for inputs, width in zip((24, *widths), widths, strict=False):
            self.extend([nn.Conv2d(inputs, width, 3, padding=1, bias=False), nn.MaxPool2d(2)])
            self.extend(
                [self.norm(width), nn.GELU(), nn.Conv2d(width, width, 3, padding=1, bias=False)]
            )
            self.extend([self.norm(width), nn.GELU()])
        self.extend([nn.MaxPool2d(3), nn.Flatten(), nn.Linear(widths[-1], 10, bias=False)])
        self.features = widths[-1]

    @staticmethod
    def norm(channels: int) -> nn.Module:
        norm = nn.BatchNorm2d(channels, 1e-12, 0.4)
        norm.weight.requires_grad_(False)
        return norm

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = super().forward(images) / self.features
        return logits


def orthogonalized(matrix: Tensor, steps: int, dtype: torch.dtype) -> Tensor:
    """The Newton-Schulz iteration of that record's optimizer, Muon."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T, steps, dtype).T
    x = (matrix / (matrix.norm() + 1e-7)).to(dtype)
    for _ in range(steps):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * (gram @ gram)) @ x
    return x
