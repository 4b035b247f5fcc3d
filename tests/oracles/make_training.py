"""Pins the batch algorithms, the order of events and ten whole steps to Composer's Trainer."""

from typing import Any

import torch
from common import fill_with_patterns, fingerprint, label_pattern, pattern, write_golden
from composer import Callback, Event, Logger, State, Trainer
from composer import functional as cf
from composer.algorithms import BlurPool, LabelSmoothing, ProgressiveResizing
from composer.models import ComposerClassifier
from composer.optim import DecoupledSGDW
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torch_models import ResNetCifar

Options = dict[str, Any]


class Recorder(Callback):
    def __init__(self) -> None:
        self.events: list[str] = []
        self.losses: list[float] = []
        self.inputs: list[list[Any]] = []

    def run_event(self, event: Event, state: State, logger: Logger) -> None:
        self.events.append(event.value)
        if event == Event.AFTER_LOSS:
            self.losses.append(state.loss.item())
        if event == Event.BATCH_START:
            self.inputs.append(fingerprint(state.batch[0]))


def loader(images: Tensor, labels: Tensor, batch_size: int) -> DataLoader[Any]:
    return DataLoader(TensorDataset(images.float(), labels), batch_size)


def fit(network: nn.Module, **arguments: object) -> Recorder:
    recorder = Recorder()
    model = ComposerClassifier(network, num_classes=10)
    optimizer = DecoupledSGDW(model.parameters(), lr=0.004, momentum=0.9, weight_decay=2e-3)
    Trainer(
        model=model, optimizers=optimizer, callbacks=[recorder], progress_bar=False, **arguments
    ).fit()
    return recorder


def tiny_network() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 10))


def tiny_loader(height: int, width: int) -> DataLoader[Any]:
    return loader(pattern((8, 3, height, width), 0), label_pattern((8,), 1, 10), 4)


def ten_steps() -> Options:
    """The rate is low enough for rounding not to steer the run: at 0.05, Composer's own float32
    and float64 losses part by several percent within these ten steps."""
    network = ResNetCifar(20)
    fill_with_patterns(network)
    labels = label_pattern((320,), 801, 10)
    images = pattern((320, 3, 32, 32), 800) + pattern((10, 3, 1, 1), 802)[labels]
    resizing = ProgressiveResizing(initial_scale=0.6, finetune_fraction=0.2, delay_fraction=0.2)
    recorder = fit(
        network,
        train_dataloader=loader(images, labels, 32),
        max_duration="10ba",
        algorithms=[LabelSmoothing(0.1), BlurPool(), resizing],
    )
    return {"losses": recorder.losses}


def events(max_duration: str) -> list[str]:
    return fit(
        tiny_network(),
        train_dataloader=tiny_loader(4, 4),
        eval_dataloader=tiny_loader(4, 4),
        max_duration=max_duration,
        device_train_microbatch_size=3,
    ).events


def resizing(options: Options, max_duration: str, height: int, width: int) -> Options:
    recorder = fit(
        tiny_network(),
        train_dataloader=tiny_loader(height, width),
        max_duration=max_duration,
        algorithms=[ProgressiveResizing(**options)],
    )
    run = {"max_duration": max_duration, "height": height, "width": width}
    return {"name": "progressive_resizing", "options": options, **run, "inputs": recorder.inputs}


def functions() -> Options:
    logits = torch.zeros(5, 7)
    masks = label_pattern((2, 12, 16), 1, 4)
    images, resized_masks = cf.resize_batch(pattern((2, 3, 12, 16), 0), masks, 0.7, "resize", True)
    return {
        "labels": fingerprint(cf.smooth_labels(logits, torch.tensor([3, 0, -1, 6, 3]), 0.2)),
        "dense": fingerprint(cf.smooth_labels(logits, pattern((5, 7), 0, 0, 1), 0.1)),
        "masks": fingerprint(cf.smooth_labels(torch.zeros(2, 4, 12, 16), masks, 0.1)),
        "resized_images": fingerprint(images),
        "resized_masks": fingerprint(resized_masks),
    }


if __name__ == "__main__":
    write_golden("ten_steps", ten_steps())
    write_golden("events", {length: events(length) for length in ("2ep", "3ba", "4ba")})
    write_golden("batch_functions", functions())
    fine = {"initial_scale": 0.3, "delay_fraction": 0.1, "size_increment": 1}
    write_golden(
        "progressive_resizing",
        [
            resizing({"initial_scale": 0.6, "finetune_fraction": 0.34}, "3ep", 32, 32),
            resizing({}, "12ba", 28, 28),
            resizing(fine, "12ba", 23, 37),
            resizing({"delay_fraction": 0.0, "finetune_fraction": 0.0}, "32sp", 20, 20),
        ],
    )
