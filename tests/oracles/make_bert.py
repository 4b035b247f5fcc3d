"""Pins BERT, its metrics and the language methods to `transformers` under Composer's Trainer."""

import math
from typing import Any

import composer.algorithms as ca
import torch
import torchmetrics.classification as tm
import transformers as hf
from common import GOLDEN, fingerprint, label_pattern, pattern, write_golden
from composer import Callback, Event, Logger, State, Trainer
from composer.algorithms.low_precision_layernorm.low_precision_layernorm import LPLayerNorm
from composer.metrics import LanguageCrossEntropy, LanguagePerplexity, MaskedAccuracy
from composer.models import HuggingFaceModel
from torch import Tensor, nn
from torch.utils.data import DataLoader

Options = dict[str, Any]

VOCABULARY = 150
LENGTH = 16
SMALL = {
    "vocab_size": VOCABULARY, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3,
    "intermediate_size": 40, "max_position_embeddings": LENGTH, "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
}  # fmt: skip
WARMUP = {"duration": 0.8, "min_seq_length": 4, "max_seq_length": LENGTH, "step_size": 4}
ALIBI = {"max_sequence_length": LENGTH}

# The model, what it has beyond SMALL, and the methods in order.
RUNS: list[tuple[str, Options, dict[str, Options]]] = [
    ("bert_mlm", {}, {}),
    ("bert_mlm", {"hidden_act": "gelu_new", "num_attention_heads": 2}, {}),
    ("bert_classification", {"num_labels": 3}, {}),
    ("bert_classification", {"num_labels": 2, "hidden_act": "relu"}, {}),
    ("bert_mlm", {}, {"alibi": ALIBI}),
    ("bert_mlm", {"num_attention_heads": 6},
     {"alibi": {**ALIBI, "train_sequence_length_scaling": 1}}),
    ("bert_mlm", {}, {"gated_linear_units": {}}),
    ("bert_mlm", {"hidden_act": "silu"},
     {"gated_linear_units": {"gated_layer_bias": True, "non_gated_layer_bias": True}}),
    ("bert_mlm", {}, {"seq_length_warmup": WARMUP}),
    ("bert_mlm", {}, {"seq_length_warmup": {**WARMUP, "preserve_end_of_sequence": True}}),
    ("bert_mlm", {}, {"seq_length_warmup": {**WARMUP, "truncate": False}}),
    ("bert_mlm", {}, {"alibi": {**ALIBI, "train_sequence_length_scaling": 0.5},
                      "gated_linear_units": {}, "seq_length_warmup": WARMUP}),
]  # fmt: skip


def fill_by_name(model: nn.Module) -> None:
    """`fill_with_patterns` in the order of the names, and leaving what is frozen."""
    for seed, (name, parameter) in enumerate(sorted(model.named_parameters())):
        bound = math.sqrt(3 / parameter[0].numel()) if parameter.dim() > 1 else 0.25
        centre = 0.75 if parameter.dim() == 1 and name.endswith("weight") else 0
        if parameter.requires_grad:
            parameter.detach().copy_(pattern(parameter.shape, seed, centre - bound, centre + bound))


def token_batch(rows: int, classes: int | None) -> dict[str, Tensor]:
    """Rows with from 6 tokens to all of them. Without `classes`, some tokens are scored."""
    shape, columns = (rows, LENGTH), torch.arange(LENGTH)
    is_real = columns < 6 + label_pattern((rows, 1), 1, LENGTH - 5)
    is_scored = is_real & (pattern(shape, 2) > 0.2)
    return {
        "input_ids": (1 + label_pattern(shape, 0, VOCABULARY - 1)) * is_real,
        "attention_mask": is_real.long(),
        "token_type_ids": (is_real & (columns > 4)).long(),
        "labels": label_pattern((rows,), 3, classes)
        if classes
        else torch.where(is_scored, label_pattern(shape, 3, 12), -100),
    }


class Recorder(Callback):
    def __init__(self) -> None:
        self.losses: list[float] = []
        self.shapes: list[list[int]] = []

    def run_event(self, event: Event, state: State, logger: Logger) -> None:
        if event == Event.BEFORE_BACKWARD:
            self.losses.append(float(f"{state.loss.item():.10g}"))
            self.shapes.append(list(state.batch["input_ids"].shape))


def metrics_for(classes: int | None) -> Options:
    if not classes:
        return {m.__name__: m() for m in (MaskedAccuracy, LanguageCrossEntropy, LanguagePerplexity)}
    return {
        "F1Score": tm.MulticlassF1Score(classes),
        "MatthewsCorrCoef": tm.MulticlassMatthewsCorrCoef(classes),
    } | ({"BinaryF1Score": tm.BinaryF1Score()} if classes == 2 else {})


def run(name: str, sizes: Options, methods: dict[str, Options]) -> Options:
    classes = sizes.get("num_labels")
    config = hf.BertConfig(**(SMALL | sizes), attn_implementation="eager")
    bert = (hf.BertForSequenceClassification if classes else hf.BertForMaskedLM)(config)
    batch = token_batch(20, classes)
    samples = [{key: rows[i] for key, rows in batch.items()} for i in range(20)]
    known = {name.lower(): getattr(ca, name) for name in ca.__all__}
    recorder = Recorder()
    trainer = Trainer(
        model=HuggingFaceModel(bert),
        train_dataloader=DataLoader(samples, 4),
        max_duration="10ba",
        optimizers=torch.optim.AdamW(bert.parameters(), lr=2e-3, eps=1e-6, weight_decay=0.01),
        algorithms=[known[key.replace("_", "")](**options) for key, options in methods.items()],
        callbacks=[recorder],
        device_train_microbatch_size=64,  # Or it would split a batch that has got more rows.
        progress_bar=False,
    )
    if "alibi" in methods:  # Its surgery copies the embeddings, which unties them.
        bert.cls.predictions.decoder.weight = bert.bert.embeddings.word_embeddings.weight
    fill_by_name(bert.double())
    trainer.fit()

    logits, labels = bert.eval()(**batch).logits.detach(), batch["labels"]
    scores = {}
    for key, metric in metrics_for(classes).items():
        metric.update(logits.argmax(1) if classes else logits, labels)
        scores[key] = metric.compute().item()
    return {
        "model": {"name": name, "options": SMALL | sizes},
        "methods": [{"name": key, "options": options} for key, options in methods.items()],
        "parameters": sorted(key for key, _ in bert.named_parameters()),
        "losses": recorder.losses,
        "shapes": recorder.shapes,
        "logits": fingerprint(logits if classes else logits[labels != -100]),
        "metrics": scores,
    }


def low_precision_layernorm() -> list[Any]:
    norm = LPLayerNorm(48)
    fill_by_name(norm)
    torch.set_autocast_enabled("cuda", True)  # The flag that Composer reads, on any device.
    output = norm(pattern((7, 48), 0, -1, 3).float())
    torch.set_autocast_enabled("cuda", False)
    assert output.dtype == torch.bfloat16
    return fingerprint(output)


def saved_folder() -> list[Any]:
    """Has `transformers` write a model with both of the pre-training heads. Returns its logits."""
    sizes = SMALL | {"hidden_size": 6, "intermediate_size": 5, "num_hidden_layers": 1}
    bert = hf.BertForPreTraining(hf.BertConfig(**sizes)).eval()
    fill_by_name(bert)
    bert.save_pretrained(GOLDEN / "bert")
    batch = token_batch(3, None)
    del batch["labels"]
    return fingerprint(bert(**batch).prediction_logits[batch["attention_mask"] == 1])


if __name__ == "__main__":
    write_golden("bert_runs", [run(*description) for description in RUNS])
    write_golden(
        "bert_functions",
        {"low_precision_layernorm": low_precision_layernorm(), "saved_folder": saved_folder()},
    )
