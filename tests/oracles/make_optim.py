"""Pins each optimizer and scheduler to PyTorch's and Composer's."""

from types import SimpleNamespace
from typing import Any

import torch
from common import fingerprint, pattern, write_golden
from composer import optim
from composer.core import Time, Timestamp

Options = dict[str, Any]

OPTIMIZERS: dict[str, Any] = {
    "decoupled_sgdw": optim.DecoupledSGDW,
    "decoupled_adamw": optim.DecoupledAdamW,
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "radam": torch.optim.RAdam,
    "rmsprop": torch.optim.RMSprop,
}
SGD_OPTIONS: list[Options] = [
    {"lr": 0.1},
    {"lr": 0.05, "momentum": 0.9, "weight_decay": 2e-2},
    {"lr": 0.2, "momentum": 0.8, "dampening": 0.3},
    {"lr": 0.2, "momentum": 0.8, "nesterov": True, "weight_decay": 1e-2},
]
ADAM_OPTIONS: list[Options] = [
    {},
    {"lr": 0.05, "betas": [0.8, 0.9], "eps": 1e-3, "weight_decay": 0.1},
    {"lr": 0.05, "betas": [0.5, 0.5], "amsgrad": True},
]
OWN_OPTIONS: dict[str, list[Options]] = {
    "radam": [{}, {"lr": 0.05, "betas": [0.8, 0.9], "eps": 1e-3, "weight_decay": 0.1}],
    "rmsprop": [
        {},
        {"lr": 0.05, "alpha": 0.8, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.7},
        {"alpha": 0.9, "centered": True},
    ],
}
# RAdam starts to use its second moment in the sixth step.
FACTORS = [0.5, 1.0, 1.0, 0.0, 0.7, 0.2, 1.0, 0.6, 0.9]

SCHEDULERS: list[tuple[str, Any, Options]] = [
    ("step", optim.StepScheduler, {"step_size": "2ep"}),
    ("step", optim.StepScheduler, {"step_size": "50sp", "gamma": 0.5}),
    ("multistep", optim.MultiStepScheduler, {"milestones": ["3ba", "2ep", "0.7dur"]}),
    ("constant", optim.ConstantScheduler, {}),
    ("constant", optim.ConstantScheduler, {"alpha": 0.3, "t_max": "0.4dur"}),
    ("linear_decay", optim.LinearScheduler, {}),
    ("linear_decay", optim.LinearScheduler, {"alpha_i": 0.2, "alpha_f": 0.9, "t_max": "2ep"}),
    ("exponential", optim.ExponentialScheduler, {"gamma": 0.5}),
    ("exponential", optim.ExponentialScheduler, {"gamma": 0.9, "decay_period": "3ba"}),
    ("cosine_decay", optim.CosineAnnealingScheduler, {}),
    ("cosine_decay", optim.CosineAnnealingScheduler, {"t_max": "13ba", "alpha_f": 0.1}),
    ("cosine_warmrestart", optim.CosineAnnealingWarmRestartsScheduler, {"t_0": "1ep"}),
    (
        "cosine_warmrestart",
        optim.CosineAnnealingWarmRestartsScheduler,
        {"t_0": "3ba", "t_mult": 1.5, "alpha_f": 0.2},
    ),
    ("polynomial", optim.PolynomialScheduler, {"power": 2.5, "alpha_f": 0.1}),
    (
        "multistep_with_warmup",
        optim.MultiStepWithWarmupScheduler,
        {"t_warmup": "1ep", "milestones": ["2ep", "17ba"], "gamma": 0.3},
    ),
    ("linear_decay_with_warmup", optim.LinearWithWarmupScheduler, {"t_warmup": "1ep"}),
    (
        "linear_decay_with_warmup",
        optim.LinearWithWarmupScheduler,
        {"t_warmup": "0.3dur", "alpha_i": 0.8, "alpha_f": 0.2, "t_max": "1.5dur"},
    ),
    ("constant_with_warmup", optim.ConstantWithWarmupScheduler, {"t_warmup": "4ba", "alpha": 0.6}),
    (
        "cosine_decay_with_warmup",
        optim.CosineAnnealingWithWarmupScheduler,
        {"t_warmup": "1ep", "alpha_f": 0.05},
    ),
    ("cosine_decay_with_warmup", optim.CosineAnnealingWithWarmupScheduler, {"t_warmup": "0ba"}),
    ("polynomial_with_warmup", optim.PolynomialWithWarmupScheduler, {"t_warmup": "3ba"}),
]
BATCHES_PER_EPOCH = 5
BATCH_SIZE = 8


def optimize(name: str, options: Options) -> Options:
    """The second parameter has no gradient in every third step."""
    parameters = [pattern(shape, i).requires_grad_() for i, shape in enumerate([(3, 5), (7,)])]
    optimizer = OPTIMIZERS[name](parameters, **options)
    initial_lr = optimizer.param_groups[0]["lr"]
    history = []
    for step, factor in enumerate(FACTORS):
        optimizer.param_groups[0]["lr"] = initial_lr * factor
        parameters[0].grad = pattern((3, 5), 10 + step)
        parameters[1].grad = pattern((7,), 20 + step) if step % 3 else None
        optimizer.step()
        history.append(fingerprint(torch.cat([p.flatten() for p in parameters])))
    return {"name": name, "options": options, "factors": FACTORS, "weights": history}


def schedule(
    name: str, scheduler: type, options: Options, max_duration: str, ratio: float
) -> Options:
    factors = []
    for batch in range(4 * BATCHES_PER_EPOCH + 1):
        state = SimpleNamespace(
            max_duration=Time.from_timestring(max_duration),
            dataloader_len=Time(BATCHES_PER_EPOCH, "ba"),
            timestamp=Timestamp(
                epoch=batch // BATCHES_PER_EPOCH, batch=batch, sample=batch * BATCH_SIZE
            ),
        )
        factors.append(float(f"{scheduler(**options)(state, ratio):.12g}"))
    run = {"max_duration": max_duration, "ratio": ratio}
    return {"name": name, "options": options, **run, "factors": factors}


def scaled_steps() -> list[dict[str, Any]]:
    weight = pattern([1001], 0).float().requires_grad_()
    optimizer = torch.optim.Adam([weight], lr=0.1, weight_decay=0.5)
    scaler = torch.GradScaler("cpu", init_scale=1024, growth_interval=3)
    steps = []
    for step in range(1, 15):
        slope = pattern([1001], step).float()
        overflows = step in (1, 7, 8)
        if overflows:
            slope[0] = 1e38
        optimizer.zero_grad()
        torch.autograd.backward(scaler.scale((weight * slope).sum()))
        scaler.step(optimizer)
        scaler.update()
        steps.append(
            {"overflows": overflows, "scale": scaler.get_scale(), "weight": fingerprint(weight)}
        )
    return steps


if __name__ == "__main__":
    write_golden(
        "optimizers",
        [
            optimize(name, options)
            for name in OPTIMIZERS
            for options in OWN_OPTIONS.get(name, SGD_OPTIONS if "sgd" in name else ADAM_OPTIONS)
        ],
    )
    runs = [("4ep", 1.0), ("20ba", 0.7)]
    write_golden("schedulers", [schedule(*case, *run) for case in SCHEDULERS for run in runs])
    write_golden("loss_scaler", scaled_steps())
