"""Pins the first ten losses of five programs in apps/examples to the same programs in PyTorch.

These draw the random numbers that Stretto draws, for the initial weights too.
"""

import math
from collections.abc import Callable, Iterator

import torch
from common import write_golden
from draws import Generator
from torch import Tensor, nn
from torch.nn import functional as F


class Draws(Generator):
    def randn(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        sizes, turns = self.rand([count + count % 2], dtype=torch.double).view(-1, 2).T
        radius, angle = (-2 * (1 - sizes).log()).sqrt(), 2 * math.pi * turns
        pairs = torch.stack([radius * angle.cos(), radius * angle.sin()], 1)
        return pairs.flatten()[:count].view(shape).float()

    def integers(self, bound: int, *shape: int) -> Tensor:
        return torch.tensor([self.randint(bound) for _ in range(math.prod(shape))]).view(shape)

    def classes(self, probabilities: Tensor) -> Tensor:
        coarse, fine = (self.rand([len(probabilities), 1], dtype=torch.double) for _ in range(2))
        totals = probabilities.double().cumsum(1)
        return (totals < (coarse + (fine + 2**-25) * 2**-24) * totals[:, -1:]).sum(1)

    def initialize(self, model: nn.Module) -> None:
        for layer in model.modules():
            for parameter in layer.parameters(recurse=False):
                if isinstance(layer, nn.Embedding):
                    parameter.data = self.randn(*parameter.shape)
                elif not isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                    is_lstm = isinstance(layer, nn.LSTM)
                    bound = (layer.hidden_size if is_lstm else layer.weight[0].numel()) ** -0.5
                    parameter.data = self.rand(parameter.shape) * 2 * bound - bound


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, clip: float = math.inf) -> Tensor:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
    optimizer.step()
    return loss


def dcgan(random: Draws) -> Iterator[Tensor]:
    generator = nn.Sequential(
        *(nn.ConvTranspose2d(8, 32, 4, bias=False), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.ConvTranspose2d(32, 16, 4, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.ConvTranspose2d(16, 1, 4, 2, 1), nn.Tanh()),
    )
    discriminator = nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(16, 32, 4, 2, 1, bias=False), nn.BatchNorm2d(32), nn.LeakyReLU(0.2)),
        nn.Conv2d(32, 1, 4),
    )
    random.initialize(nn.ModuleList([generator, discriminator]))
    for_generator = torch.optim.Adam(generator.parameters(), 2e-4, (0.5, 0.999))
    for_discriminator = torch.optim.Adam(discriminator.parameters(), 2e-4, (0.5, 0.999))

    def loss_for(images: Tensor, target: float) -> Tensor:
        logits = discriminator(images)
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))

    line = torch.linspace(-1, 1, 16)
    while True:
        x, y = random.rand([2, 32, 1, 1, 1]) - 0.5
        real = 2 * (-10 * ((line - x).square() + (line[:, None] - y).square())).exp() - 1
        fakes = generator(random.randn(32, 8, 1, 1))
        descend(for_discriminator, loss_for(real, 1) + loss_for(fakes.detach(), 0))
        yield descend(for_generator, loss_for(fakes, 1))


def lstm(random: Draws) -> Iterator[Tensor]:
    recurrent = nn.LSTM(16, 32, 2, batch_first=True, bidirectional=True)
    embedding, _, head = model = nn.ModuleList([nn.Embedding(10, 16), recurrent, nn.Linear(64, 10)])
    random.initialize(model)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    while True:
        digits, lengths = random.integers(10, 64, 12), random.integers(12, 64) + 1
        largest = digits.masked_fill(torch.arange(12) >= lengths[:, None], 0).amax(1)
        packed = nn.utils.rnn.pack_padded_sequence(embedding(digits), lengths, True, False)
        _, (h, _) = recurrent(packed)
        yield descend(optimizer, F.cross_entropy(head(torch.cat([h[-2], h[-1]], 1)), largest), 1)


def sensor_classifier(random: Draws) -> Iterator[Tensor]:
    model = nn.Sequential(
        *(nn.Conv1d(3, 16, 7, bias=False), nn.BatchNorm1d(16), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(16, 32, 5, padding=2), nn.ReLU(), nn.AdaptiveAvgPool1d(1)),
        *(nn.Flatten(), nn.Linear(32, 4)),
    )
    random.initialize(model)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    while True:
        labels, phases = random.integers(4, 32), 6 * random.rand([32, 3, 1])
        waves = torch.sin(0.3 * (labels + 1).view(-1, 1, 1) * torch.arange(64) + phases)
        logits = model(waves + 0.5 * random.randn(*waves.shape))
        yield descend(optimizer, F.cross_entropy(logits, labels, label_smoothing=0.1))


def actor_critic(random: Draws) -> Iterator[Tensor]:
    actor, critic = model = nn.ModuleList(
        nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, outputs)) for outputs in (3, 1)
    )
    random.initialize(model)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    while True:
        position = 2 * random.rand([64, 1]) - 1
        log_probs, values, returns = (torch.zeros(8, 64) for _ in range(3))
        for t in range(8):
            policy = torch.distributions.Categorical(logits=actor(position))
            action = random.classes(policy.probs)
            log_probs[t] = policy.log_prob(action)
            values[t] = critic(position).squeeze(1)
            position = position + 0.2 * (action - 1).unsqueeze(1)
            returns[t] = -position.abs().squeeze(1)
        for t in reversed(range(7)):
            returns[t] += 0.9 * returns[t + 1]
        advantages = returns - values.detach()
        yield descend(
            optimizer, F.smooth_l1_loss(values, returns) - (log_probs * advantages).mean()
        )


def two_towers(random: Draws) -> Iterator[Tensor]:
    towers = nn.ModuleList(
        nn.Sequential(nn.Embedding(200, 32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 16))
        for _ in range(2)
    )
    random.initialize(towers)
    optimizer = torch.optim.Adam(towers.parameters(), 0.01)
    while True:
        chosen = random.integers(200, 64, 1)
        features = (7 * chosen + random.integers(5, 64, 3)) % 200
        users, items = (
            F.normalize(tower[1:](tower[0](ids).mean(1)))
            for tower, ids in zip(towers, (features, chosen), strict=True)
        )
        is_repeat = (chosen == chosen.T) & ~torch.eye(64, dtype=torch.bool)
        scores = (10 * users @ items.T).masked_fill(is_repeat, -1e9)
        yield descend(optimizer, F.cross_entropy(scores, torch.arange(64)))


def first_losses(example: Callable[[Draws], Iterator[Tensor]]) -> list[float]:
    losses = example(Draws(42))
    return [next(losses).item() for _ in range(10)]


examples = (dcgan, lstm, sensor_classifier, actor_critic, two_towers)
write_golden("examples", {one.__name__: first_losses(one) for one in examples}, packages=["torch"])
