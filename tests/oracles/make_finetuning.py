"""Pins fine-tuning to TRL's trainers, and adapters to PEFT's.

It needs tests/oracles/requirements-language.txt, and the files that make_language_models.py writes.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import peft
import tokenizers as tk
import torch
import transformers as hf
import trl
from common import GOLDEN, fill_with_patterns, fingerprint, label_pattern, pattern, write_golden
from datasets import Dataset
from safetensors.torch import load_file

STEPS, BATCH = 10, 6
SENTENCE = "the quick brown fox jumps over a lazy dog , and 42 naïve cats !"
WORDS = SENTENCE.split()
TEMPLATE = (
    "{% for m in messages %}[CLS]{{ m.role }}:{% if m.role == 'assistant' %}{% generation %} "
    "{{ m.content | trim }}{{ eos_token }}{% endgeneration %}{% else %} {{ m.content | trim }}"
    "{{ eos_token }}{% endif %}{% endfor %}{% if add_generation_prompt %}[CLS]assistant:{% endif %}"
)


def golden(name: str) -> dict[str, Any]:
    return dict(json.loads((GOLDEN / f"{name}.json").read_text())["data"])


def message(role: str, seed: int) -> dict[str, str]:
    words = label_pattern((1 + seed % 4,), seed, len(WORDS)).tolist()
    return {"role": role, "content": " ".join(WORDS[word] for word in words)}


def conversations() -> list[dict[str, Any]]:
    roles = ["user", "assistant"] * 2
    return [
        {
            "messages": [
                message(role, 5 * i + j) for j, role in enumerate(roles[: 4 - i % 3 // 2 * 2])
            ]
        }
        for i in range(2 * BATCH)
    ]


def pairs() -> list[dict[str, Any]]:
    roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
    return [
        {key: [message(role, 3 * i + j)] for j, (key, role) in enumerate(roles.items())}
        for i in range(2 * BATCH)
    ]


def tiny_model(name: str = "llama", tokens: int = 340) -> hf.PreTrainedModel:
    config = golden("decoders")[name]["config"] | {"vocab_size": tokens}
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(**config))
    fill_with_patterns(model)
    return model


def with_adapters(model: hf.PreTrainedModel, filled: str, **options: object) -> peft.PeftModel:
    adapted = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **options))
    chosen = [value for name, value in adapted.named_parameters() if filled in name]
    for seed, value in enumerate(chosen):
        value.detach().copy_(pattern(value.shape, seed, -0.2, 0.2))
    return adapted


def losses(is_dpo: bool, has_lora: bool) -> list[float]:
    definition = golden("bpe")["small"]["as Llama 3's and Qwen's"]["definition"]
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=tk.Tokenizer.from_str(json.dumps(definition)),
        eos_token="[SEP]",
        pad_token="[SEP]",
        chat_template=TEMPLATE,
    )
    model = tiny_model()
    if has_lora:
        model = with_adapters(model, "lora_A", r=4, lora_alpha=8, target_modules="all-linear")
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "output_dir": folder,
            "max_steps": STEPS,
            "per_device_train_batch_size": BATCH,
            "learning_rate": 0.01,
            "lr_scheduler_type": "constant",
            "train_sampling_strategy": "sequential",
            "logging_steps": 1,
            "save_strategy": "no",
            "use_cpu": True,
            "bf16": False,
        }
        given = {"model": model, "processing_class": tokenizer}
        if is_dpo:
            given |= {"ref_model": None if has_lora else tiny_model()}
            trainer = trl.DPOTrainer(
                args=trl.DPOConfig(**settings), train_dataset=Dataset.from_list(pairs()), **given
            )
        else:
            trainer = trl.SFTTrainer(
                args=trl.SFTConfig(assistant_only_loss=True, **settings),
                train_dataset=Dataset.from_list(conversations()),
                **given,
            )
        trainer.train()
    return [row["loss"] for row in trainer.state.log_history[:STEPS]]


def saved_adapter(name: str, **options: object) -> dict[str, Any]:
    model = with_adapters(tiny_model(name), "lora_", **options).eval()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        config = json.loads(Path(folder, "adapter_config.json").read_text())
        tensors = load_file(Path(folder, "adapter_model.safetensors"))
    if isinstance(config["target_modules"], list):
        config["target_modules"].sort()
    names = [key.replace(".default", "") for key, _ in model.named_parameters() if "lora_" in key]
    return {
        "config": config,
        "shapes": [[key, list(tensors[key].shape)] for key in names],
        "logits": fingerprint(model(label_pattern((2, 9), 0, 340)).logits),
    }


def main() -> None:
    torch.manual_seed(0)
    runs = {
        f"{'dpo' if is_dpo else 'sft'}, {'lora' if has_lora else 'full'}": losses(is_dpo, has_lora)
        for is_dpo in (False, True)
        for has_lora in (False, True)
    }
    adapters = {
        "gpt2": saved_adapter("gpt2", r=2, fan_in_fan_out=True),
        "llama": saved_adapter(
            "llama", r=3, use_rslora=True, target_modules=r".*(1\.mlp\.up_proj|head)"
        ),
    }
    data = {"conversations": conversations(), "pairs": pairs(), "runs": runs, "adapters": adapters}
    write_golden("finetuning", data, ("transformers", "peft", "trl"))


if __name__ == "__main__":
    main()
