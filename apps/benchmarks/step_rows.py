"""The rows of the speed table that compare a step with PyTorch's."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from peer import untuned_step, warm_peer
from program import Program, spread

AVX2_ONLY = {
    "STRETTO_CPU_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@dataclass(frozen=True)
class Step:
    title: str
    flags: str
    batch_size: int
    steps: int
    rounds: int = 5
    environment: Mapping[str, str] = field(default_factory=dict)
    needs: str = ""
    """A feature of the processor, without which the row says nothing new."""

    def all_flags(self) -> str:
        counts = f"--steps {self.steps} --warmup-steps {max(2, self.steps // 5)}"
        return f"{self.flags} --batch-size {self.batch_size} {counts}"


def training_steps(title: str, flags: str) -> list[Step]:
    return [
        Step(f"{title}, batch 128", flags, 128, steps=5, rounds=7),
        Step(f"{title}, batch 1024", flags, 1024, steps=2, rounds=3),
    ]


RESNET_56 = "--model resnet_56"
STEPS = [
    *training_steps("ResNet-56 training", RESNET_56),
    *(
        step
        for side in (20, 24, 28)
        for step in training_steps(
            f"With BlurPool at {side} pixels", f"{RESNET_56} --blurpool --image-size {side}"
        )
    ),
    *(
        replace(step, environment=AVX2_ONLY, needs="avx512f")
        for step in training_steps("Both limited to AVX2", RESNET_56)
    ),
    *(
        replace(step, needs="avx512_bf16")
        for step in training_steps("Both in bfloat16", f"{RESNET_56} --precision amp_bf16")
    ),
    Step("ResNet-56 inference, batch 1", f"{RESNET_56} --inference", 1, steps=1000, rounds=5),
    Step("ResNet-56 inference, batch 256", f"{RESNET_56} --inference", 256, steps=15, rounds=5),
    Step("`cifar10_fast` training", "--model airbench", 2000, steps=2, rounds=3),
    Step("ResNet-18 training, batch 32", "--model resnet18", 32, steps=2),
    Step("ResNet-50 training, batch 32", "--model resnet50", 32, steps=2, rounds=3),
    Step("ViT-Base training, batch 8", "--model vit_base", 8, steps=2, rounds=3),
    Step("BERT-base, 8 full rows of 128 tokens", "--model bert_base", 8, steps=3),
    Step("BERT-base, 8 rows that are half padding", "--model bert_base --padding 0.5", 8, 3),
]


def record_recipe_rate(program: Program, step: Step) -> float:
    """Through the trainer, because the recipe has optimizers of its own."""
    run = program.train(
        "cifar10_fast",
        f"train_dataset={{synthetic: {{total_dataset_size: {step.batch_size * 10}}}}}",
        "val_dataset=null",
        "algorithms=[{whitening: {freeze_bias_at: 1}}, label_smoothing]",
        f"max_duration={step.steps + 1}ba",
    )
    ends = [row["time/total"] for row in run.rows if "loss/train/total" in row]
    return step.batch_size / statistics.median(later - end for end, later in pairwise(ends))


def speed_cells(program: Program, step: Step) -> list[str]:
    if step.needs and step.needs not in Path("/proc/cpuinfo").read_text().split():
        return ["", "", "", f"the processor has no {step.needs}"]

    def our_rate() -> float:
        if "airbench" in step.flags:
            return record_recipe_rate(program, step)
        return program.step(step.all_flags(), step.environment)["samples_per_sec"]

    with (
        warm_peer(step.all_flags(), step.environment) as eager,
        warm_peer(f"{step.all_flags()} --compile default", step.environment) as compiled,
    ):
        ours, *peers = by_turns(step.rounds, our_rate, eager, compiled)
    digits = 0 if min(ours) >= 100 else 1
    ratios = [a / b for a, b in zip(ours, max(peers, key=statistics.median), strict=True)]
    rates = [spread(side, digits) for side in (ours, *peers)]
    return [*rates, spread(ratios, 2)]


def memory_cells(program: Program) -> list[str]:
    flags = f"{RESNET_56} --batch-size 1024 --steps 1 --warmup-steps 1"
    ours, *peers = by_turns(
        2,
        lambda: program.step(flags)["peak_rss_mb"],
        lambda: untuned_step(flags)["peak_rss_mb"],
        lambda: untuned_step(f"{flags} --compile default")["peak_rss_mb"],
    )
    ratios = [a / b for a, b in zip(ours, min(peers, key=statistics.median), strict=True)]
    return [*(spread(side, 0) for side in (ours, *peers)), spread(ratios, 2)]


def by_turns(rounds: int, *measures: Callable[[], float]) -> list[list[float]]:
    """Each measure's results."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [list(side) for side in zip(*results, strict=True)]
