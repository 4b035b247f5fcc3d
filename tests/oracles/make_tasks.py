"""Pins small models of each architecture and task, and the tasks' metrics, to their makers'.

It needs the packages in requirements-tasks.txt.
"""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import seqeval.metrics
import timm
import torch
import torchmetrics.functional as scores
import transformers as hf
from common import fingerprint, label_pattern, pattern, write_golden
from safetensors.torch import load_file, save_file
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from torch import Tensor, nn
from torch.nn import functional as F

Batch = dict[str, Tensor]
Loss = Callable[[Batch], tuple[Tensor, Tensor]]
"""Gives the outputs and the loss."""

CLASSES = 3
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT = SIZES | {"vocab_size": 40, "intermediate_size": 24, "max_position_embeddings": 16}
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
SPECIALS = ["pad", "bos", "eos", "cls", "sep"]
ENCODERS: dict[str, dict[str, Any]] = {
    "bert": BERT | NO_DROPOUT,
    "roberta": BERT | NO_DROPOUT | {"type_vocab_size": 1},
    "distilbert": SIZES
    | {"vocab_size": 40, "hidden_dim": 24, "max_position_embeddings": 16}
    | {"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0},
    "modernbert": BERT
    | {"num_hidden_layers": 3, "global_attn_every_n_layers": 2, "local_attention": 4}
    | {"classifier_pooling": "mean"}
    | {f"{name}_token_id": 0 for name in SPECIALS},
}
PROBLEMS = {"multi_label": "multi_label_classification", "regression": "regression"}


def value_for(name: str, like: Tensor) -> Tensor:
    """It depends on the name, so a name that differs shows in the outputs."""
    seed = sum(place * letter for place, letter in enumerate(name.encode(), 1)) % 1000
    if like.dim() > 1:
        bound = math.sqrt(3 / like[0].numel())
        return pattern(like.shape, seed, -bound, bound).float()
    centre = 0 if name.endswith(("bias", "running_mean")) else 0.75
    return pattern(like.shape, seed, centre - 0.25, centre + 0.25).float()


def with_patterns(tensors: Batch) -> Batch:
    return {k: value_for(k, v) if v.is_floating_point() else v for k, v in tensors.items()}


def of_transformers(kind: type[Any], config: hf.PretrainedConfig) -> tuple[nn.Module, Any]:
    """With its config.json. The patterns go by the names in its file."""
    with tempfile.TemporaryDirectory() as folder:
        kind.from_config(config).save_pretrained(folder)
        file = Path(folder, "model.safetensors")
        save_file(with_patterns(load_file(file)), file, {"format": "pt"})
        return kind.from_pretrained(folder), json.loads(Path(folder, "config.json").read_text())


def batch_for(step: int, task: str, is_text: bool, outputs: int) -> Batch:
    mask = (torch.arange(9) < label_pattern([4, 1], step + 20, 6) + 4).long()
    batch = {"mask": mask, "ids": label_pattern([4, 9], step, 38) + 2}
    batch["pair_ids"] = label_pattern([4, 9], step + 40, 38) + 2
    batch["images"] = pattern([4, 3, 40, 56] if task == "segmentation" else [4, 3, 32, 32], step)
    batch["images"] = batch["images"].float()
    if task in PROBLEMS:
        targets = pattern([4, outputs], step + 60).float()
        batch["targets"] = (targets > 0).float() if task == "multi_label" else targets
    elif task in ("classification", "embedding"):
        batch["targets"] = label_pattern([4], step + 60, CLASSES)
    else:
        shape = [4, 9] if is_text else [4, 40, 56]
        is_scored = (pattern(shape, step + 80) > -0.5) & (mask > 0 if is_text else True)
        batch["targets"] = torch.where(is_scored, label_pattern(shape, step + 60, CLASSES), -100)
    return batch


def pinned(
    model: nn.Module, config: object, task: str, loss: Loss, steps: int = 10, outputs: int = CLASSES
) -> dict[str, Any]:
    is_text = isinstance(config, dict) and config.get("model_type") in ENCODERS
    model.eval()
    first = loss(batch_for(0, task, is_text, outputs))[0]
    model.train()
    sgd = torch.optim.SGD(model.parameters(), 0.003 if task == "segmentation" else 0.02)
    losses = []
    for step in range(steps):
        sgd.zero_grad()
        value = loss(batch_for(step, task, is_text, outputs))[1]
        torch.autograd.backward(value)
        sgd.step()
        losses.append(value.item())
    rate = sgd.defaults["lr"]
    return {"config": config, "task": task, "outputs": fingerprint(first)} | {
        "lr": rate,
        "losses": losses,
    }


def encoder_case(family: str, task: str, outputs: int = CLASSES) -> dict[str, Any]:
    kind = {
        "masked_language_modeling": hf.AutoModelForMaskedLM,
        "tagging": hf.AutoModelForTokenClassification,
        "embedding": hf.AutoModel,
    }.get(task, hf.AutoModelForSequenceClassification)
    options = ENCODERS[family] | {"num_labels": outputs, "problem_type": PROBLEMS.get(task)}
    model, config = of_transformers(kind, hf.AutoConfig.for_model(family, **options))

    def loss(batch: Batch) -> tuple[Tensor, Tensor]:
        mask, targets = batch["mask"], batch["targets"]
        if task == "embedding":
            sides = [
                (model(batch[key], mask).last_hidden_state * mask[..., None]).sum(1)
                / mask.sum(1, keepdim=True)
                for key in ("ids", "pair_ids")
            ]
            ranking = MultipleNegativesRankingLoss(None)
            return torch.stack(sides, 1), ranking.compute_loss_from_embeddings(sides, None)
        result = model(batch["ids"], attention_mask=mask, labels=targets)
        return result.logits[
            targets >= 0
        ] if result.logits.dim() == 3 else result.logits, result.loss

    return pinned(model, config, task, loss, outputs=outputs)


def vit_case(family: str, task: str, side: int) -> dict[str, Any]:
    options = SIZES | {"image_size": side, "patch_size": 8, "num_labels": CLASSES}
    options |= {"intermediate_size": 24} if family == "vit" else {"mlp_ratio": 2}
    kind = hf.AutoModel if task == "embedding" else hf.AutoModelForImageClassification
    config = hf.AutoConfig.for_model(family, **options, problem_type=PROBLEMS.get(task))
    model, saved = of_transformers(kind, config)

    def loss(batch: Batch) -> tuple[Tensor, Tensor]:
        if task == "embedding":
            return model(batch["images"]).last_hidden_state[:, 0], torch.zeros(())
        result = model(batch["images"], labels=batch["targets"])
        return result.logits, result.loss

    return pinned(model, saved, task, loss, 0 if task == "embedding" else 10)


def timm_case(name: str, steps: int, **arguments: float) -> dict[str, Any]:
    model = timm.create_model(name, num_classes=CLASSES, **arguments)
    model.load_state_dict(with_patterns(model.state_dict()))

    def loss(batch: Batch) -> tuple[Tensor, Tensor]:
        logits = model(batch["images"])
        return logits, F.cross_entropy(logits, batch["targets"])

    config = {"architecture": name, "num_classes": CLASSES, "model_args": arguments}
    return pinned(model, config, "classification", loss, steps)


def unet_case() -> dict[str, Any]:
    model = timm.create_model("resnet18", features_only=True)
    blocks, channels = [], 512
    for skipped in (256, 128, 64, 64):
        layers: list[nn.Module] = []
        for inputs in (channels + skipped, 8):
            layers += [nn.Conv2d(inputs, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()]
        blocks.append(nn.Sequential(*layers))
        channels = 8
    own = nn.ModuleDict({"decoder": nn.ModuleList(blocks), "head": nn.Conv2d(8, CLASSES, 1)})
    for part in (model, own):
        part.load_state_dict(with_patterns(part.state_dict()))

    def loss(batch: Batch) -> tuple[Tensor, Tensor]:
        *skips, x = model(batch["images"])
        for block, skip in zip(blocks, reversed(skips), strict=True):
            x = block(torch.cat([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
        logits = F.interpolate(own["head"](x), batch["images"].shape[2:], mode="bilinear")
        each = []
        for image, mask in zip(logits, batch["targets"], strict=True):
            shares, labels = image.softmax(0)[:, mask >= 0], mask[mask >= 0]
            dice = [
                (2 * shares[k, labels == k].sum() + 1) / (shares[k].sum() + (labels == k).sum() + 1)
                for k in labels.unique()
            ]
            each.append(F.cross_entropy(image[None], mask[None]) + 1 - torch.stack(dice).mean())
        return logits, torch.stack(each).mean()

    config = {"model_type": "unet", "num_classes": CLASSES, "decoder_channels": [8] * 4}
    return pinned(nn.ModuleList([model, own]), config, "segmentation", loss)


def metrics() -> dict[str, float]:
    """The last of five classes never occurs."""
    logits = pattern([6, 5, 7, 4], 1) - 9 * (torch.arange(5) == 4)[:, None, None]
    masks = torch.where(pattern([6, 7, 4], 2) > -0.7, label_pattern([6, 7, 4], 3, 4), -100)
    by_class = {"task": "multiclass", "num_classes": 5, "average": "macro", "ignore_index": -100}
    outputs, targets = pattern([30, 4], 4), pattern([30, 4], 5)
    flags = (outputs.sigmoid(), (targets > 0).long())
    by_flag = {"task": "multilabel", "num_labels": 4}
    tags = ["O", "B-A", "I-A", "B-B", "I-B"]
    wanted, found = (
        [[tags[k] for k in row] for row in labels]
        for labels in (label_pattern([20, 6], 6, 5), pattern([20, 6, 5], 7).argmax(2))
    )
    pairs = F.normalize(pattern([25, 2, 4], 8), dim=2)
    rows = torch.arange(25)[:, None].expand(25, 25)
    similar = (pairs[:, 0] @ pairs[:, 1].T + 2).float()
    ranks = [
        scores.retrieval.retrieval_reciprocal_rank(similar[i], (rows == rows.T)[i])
        for i in range(25)
    ]
    values = {
        "MeanIoU": scores.jaccard_index(logits, masks, **by_class),
        "Dice": scores.f1_score(logits, masks, **by_class),
        "BalancedAccuracy": scores.recall(logits, masks, **by_class),
        "MicroF1Score": scores.f1_score(*flags, average="micro", **by_flag),
        "MacroF1Score": scores.f1_score(*flags, average="macro", **by_flag),
        "BinaryCrossEntropy": F.binary_cross_entropy(flags[0], flags[1].double()),
        "MeanAbsoluteError": scores.mean_absolute_error(outputs, targets),
        "RootMeanSquaredError": scores.mean_squared_error(outputs, targets, False, 4).mean(),
        "R2Score": scores.r2_score(outputs, targets),
        "EntityF1Score": seqeval.metrics.f1_score(wanted, found),
        "MeanReciprocalRank": torch.stack(ranks).mean(),
    }
    return {name: float(value) for name, value in values.items()}


def main() -> None:
    heads = ["masked_language_modeling", "classification", "tagging", "embedding"]
    cases = {
        f"{family} {task}": encoder_case(family, task) for family in ENCODERS for task in heads
    }
    small = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "depth": 2, "num_heads": 2}
    cases |= {
        "roberta multi_label": encoder_case("roberta", "multi_label"),
        "distilbert regression": encoder_case("distilbert", "regression", 1),
        "bert regression of several": encoder_case("bert", "regression"),
        **{f"vit {task}": vit_case("vit", task, 32) for task in ("classification", *PROBLEMS)},
        "dinov2 classification": vit_case("dinov2", "classification", 40),
        "dinov2 embedding": vit_case("dinov2", "embedding", 40),
        "timm's vit": timm_case("vit_tiny_patch16_224", 10, **small),
        "timm's dinov2": timm_case("vit_small_patch14_dinov2", 10, **small),
        "efficientnet_b3": timm_case("efficientnet_b3", 0),
        "mobilenetv3_small": timm_case("mobilenetv3_small_100", 0),
        "mobilenetv3_large": timm_case("mobilenetv3_large_100", 0),
        "unet": unet_case(),
    }
    packages = ["torch", "transformers", "timm", "sentence-transformers", "torchmetrics", "seqeval"]
    write_golden("tasks", cases, packages)
    write_golden("task_metrics", metrics(), packages)


if __name__ == "__main__":
    main()
