"""Times transformers, PEFT and TRL for compare_language_models.py, and prints a line of JSON."""

import argparse
import json
import re
import statistics
import tempfile
import time
from pathlib import Path

import peft
import torch
import transformers as hf
import trl
from datasets import Dataset


def step_rate(model: hf.PreTrainedModel) -> float:
    """In tokens a second, on 4 full rows of 256."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-4, fused=True)
    tokens = torch.randint(model.config.vocab_size, (4, 256))
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return int(tokens.numel()) / statistics.median(seconds[1:])


def epoch_rate(model: hf.PreTrainedModel, chats: Path) -> float:
    """In conversations a second, at TRL's defaults but for float32."""
    rows = Dataset.from_list([json.loads(line) for line in chats.read_text().splitlines()])
    with tempfile.TemporaryDirectory() as folder:
        settings = trl.SFTConfig(folder, num_train_epochs=1, use_cpu=True, bf16=False)
        result = trl.SFTTrainer(model, settings, train_dataset=rows).train()
    return len(rows) / float(result.metrics["train_runtime"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rank", type=int, help="Of LoRA's adapters; without it all is trained")
    parser.add_argument("--chats", type=Path, help="Time an epoch of these, and not a step")
    arguments = parser.parse_args()
    model = hf.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32).train()
    if arguments.rank:
        adapters = peft.LoraConfig(
            r=arguments.rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        model = peft.get_peft_model(model, adapters)
    rate = epoch_rate(model, arguments.chats) if arguments.chats else step_rate(model)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(json.dumps({"rate": rate, "peak_rss_mb": peak / 1024}))


if __name__ == "__main__":
    main()
