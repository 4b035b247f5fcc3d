"""Records the events and the logged keys of a two-epoch run of Composer's Trainer."""

from typing import Any

import torch
from common import fill_with_patterns, label_pattern, pattern, write_golden
from composer import Evaluator, Event, Logger, State, Trainer, callbacks
from composer.algorithms import GradientClipping
from composer.loggers import LoggerDestination
from composer.models import ComposerClassifier
from composer.optim import DecoupledAdamW
from make_training import tiny_loader, tiny_network
from torchmetrics.classification import MulticlassAccuracy, MulticlassConfusionMatrix

TIMINGS = ("time/train", "time/val", "time/total", "time/remaining", "throughput/")


class Trace(LoggerDestination):
    def __init__(self) -> None:
        self.events: list[str] = []
        self.logged: dict[str, dict[int, float | None]] = {}

    def run_event(self, event: Event, state: State, logger: Logger) -> None:
        self.events.append(event.value)

    def log_metrics(self, metrics: dict[str, Any], step: int | None = None) -> None:
        assert step is not None
        for key, value in metrics.items():
            number = None if key.startswith(TIMINGS) else float(f"{value:.7g}")
            self.logged.setdefault(key, {})[step] = number


def two_epochs() -> dict[str, Any]:
    """Two quirks are avoided: Composer's CrossEntropy weighs uneven microbatches alike, and its
    update norm gives weight decay the wrong sign."""
    network = tiny_network()
    fill_with_patterns(network)
    model = ComposerClassifier(network, num_classes=10)
    trace = Trace()
    trainer = Trainer(
        model=model,
        train_dataloader=tiny_loader(4, 4),
        eval_dataloader=[
            Evaluator(label="eval", dataloader=tiny_loader(4, 4), device_eval_microbatch_size=2),
            Evaluator(label="often", dataloader=tiny_loader(2, 2), eval_interval="3ba"),
        ],
        max_duration="2ep",
        optimizers=DecoupledAdamW(model.parameters(), lr=0.05, weight_decay=0),
        algorithms=[GradientClipping("norm", 0.3)],
        device_train_microbatch_size=3,
        callbacks=[
            callbacks.SpeedMonitor(window_size=2),
            callbacks.LRMonitor(),
            callbacks.OptimizerMonitor(batch_log_interval=2),
            callbacks.RuntimeEstimator(),
        ],
        loggers=[trace],
        progress_bar=False,
    )
    trainer.state._iteration_length = "2ep"
    trainer.fit()
    trainer.predict(tiny_loader(4, 4))
    logged = {key: sorted(values.items()) for key, values in sorted(trace.logged.items())}
    return {"events": trace.events, **logged}


def classification_metrics() -> dict[str, Any]:
    logits = pattern((50, 6), 0).float()
    labels = label_pattern((50,), 1, 6)
    labels[::7] = -100
    top_3 = MulticlassAccuracy(6, top_k=3, average="micro", ignore_index=-100)
    matrix = MulticlassConfusionMatrix(6, ignore_index=-100)
    return {
        "top_3": top_3(logits, labels).item(),
        "confusion": torch.flatten(matrix(logits, labels)).tolist(),
    }


if __name__ == "__main__":
    write_golden("trace", two_epochs())
    write_golden("metrics", classification_metrics())
