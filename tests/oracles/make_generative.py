"""Pins ten steps of a VAE, and of a WGAN with a gradient penalty, to PyTorch's.

Each row of a batch has a sample and then its noise, so that both sides use the same numbers.
"""

from collections import defaultdict

import torch
from common import fill_with_patterns, pattern, write_golden
from torch import Tensor, nn

STEPS = 10
BATCH = 8
FEATURES = 6
LATENT = 3

History = dict[str, list[float]]


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))


def batches() -> list[tuple[Tensor, Tensor, Tensor]]:
    """Samples, latent noise, and for each sample a number from 0 to 1."""
    rows = pattern((STEPS * BATCH, FEATURES + LATENT + 1), 500).float()
    return [(b[:, :FEATURES], b[:, FEATURES:-1], (b[:, -1:] + 1) / 2) for b in rows.split(BATCH)]


def step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()


def vae() -> History:
    encoder, decoder = mlp(FEATURES, 2 * LATENT), mlp(LATENT, FEATURES)
    model = nn.ModuleList([encoder, decoder])
    fill_with_patterns(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    history: History = defaultdict(list)
    for x, noise, _ in batches():
        mean, log_variance = encoder(x).split(LATENT, 1)
        decoded = decoder(mean + (log_variance / 2).exp() * noise)
        reconstruction = (decoded - x).square().sum(1).mean()
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        step(optimizer, reconstruction + kl)
        history["loss/train/total"].append((reconstruction + kl).item())
        history["loss/train/reconstruction"].append(reconstruction.item())
        history["loss/train/kl"].append(kl.item())
        history["outputs/train/mean"].append(mean.mean().item())
        history["outputs/train/log_variance"].append(log_variance.mean().item())
    return history


def wgan() -> History:
    """The generator is updated after every second update of the critic."""
    generator, critic = mlp(LATENT, FEATURES), mlp(FEATURES, 1)
    fill_with_patterns(nn.ModuleList([generator, critic]))
    for_generator = torch.optim.Adam(generator.parameters(), lr=0.005, betas=(0.5, 0.9))
    for_critic = torch.optim.Adam(critic.parameters(), lr=0.01, betas=(0.5, 0.9))
    history: History = defaultdict(list)
    for index, (real, noise, share) in enumerate(batches()):
        fake = generator(noise).detach()
        wasserstein = critic(fake).mean() - critic(real).mean()
        mixed = (share * real + (1 - share) * fake).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        penalty = 10 * (slope.square().sum(1).sqrt() - 1).square().mean()
        step(for_critic, wasserstein + penalty)
        history["loss/train/critic"].append((wasserstein + penalty).item())
        history["loss/train/critic/wasserstein"].append(wasserstein.item())
        history["loss/train/critic/penalty"].append(penalty.item())
        if index % 2 == 1:
            loss = -critic(generator(noise)).mean()
            step(for_generator, loss)
            history["loss/train/generator"].append(loss.item())
    return history


write_golden("generative", {"vae": vae(), "wgan": wgan()}, packages=["torch"])
