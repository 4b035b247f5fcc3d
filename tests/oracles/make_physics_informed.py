"""Ten steps of a network that learns Burgers' equation, for which it needs second derivatives."""

import math

import torch
from common import pattern, write_golden
from torch import Tensor, nn


def losses() -> list[float]:
    network = nn.Sequential(
        nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1)
    )
    for seed, weight in enumerate(network.parameters()):
        weight.data.copy_(pattern(weight.shape, seed, -0.5, 0.5))

    def solution(x: Tensor, t: Tensor) -> Tensor:
        u: Tensor = network(torch.cat([x, t], 1))
        return u

    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    history = []
    for step in range(10):
        x = pattern([64, 1], 100 + step).float().requires_grad_()
        t = pattern([64, 1], 200 + step, 0, 1).float().requires_grad_()
        u = solution(x, t)
        u_x, u_t = torch.autograd.grad(u.sum(), [x, t], create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), [x], create_graph=True)
        start = solution(x, torch.zeros_like(t)) + torch.sin(math.pi * x)
        loss = (u_t + u * u_x - 0.05 * u_xx).square().mean() * 10 + start.square().mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        history.append(loss.item())
    return history


if __name__ == "__main__":
    write_golden("physics_informed", {"losses": losses()}, packages=["torch"])
