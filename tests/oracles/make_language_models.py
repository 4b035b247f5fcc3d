"""Pins BPE tokenizers, chat templates, decoders and sampling to Hugging Face's.

It needs transformers 5, and a folder that scripts/fetch-pretrained has filled.
"""

import argparse
import copy
import itertools
import json
import zlib
from pathlib import Path
from typing import Any

import tokenizers as tk
import torch
import transformers as hf
from chat_templates import MESSAGES, TEMPLATES
from common import fill_with_patterns, fingerprint, label_pattern, pattern, write_golden
from make_tokens import LINES, LINES_TO_A_SUM, PHRASES, varied_lines
from tokenizers import decoders, normalizers, pre_tokenizers, processors
from transformers.utils.chat_template_utils import _compile_jinja_template

CHAT_MODEL = "SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "Name three rivers of Europe, and describe each."}]
SMALL_LINES = 1000
WORDS = (
    r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s*[\r\n]+|\s+(?!\S)|\s+"
)
MARK = "\u2581"


def checksums(texts: list[str]) -> list[int]:
    starts = range(0, len(texts), LINES_TO_A_SUM)
    return [zlib.crc32("".join(texts[at : at + LINES_TO_A_SUM]).encode()) for at in starts]


def tokenized(tokenizer: tk.Tokenizer, count: int) -> dict[str, list[int]]:
    lines = list(itertools.islice(varied_lines(), count))
    rows = [row.ids for row in tokenizer.encode_batch(lines, add_special_tokens=False)]
    texts = tokenizer.decode_batch(rows, skip_special_tokens=False)
    return {
        "ids": checksums(["".join(f"{token} " for token in row) + "\n" for row in rows]),
        "texts": checksums([text + "\n" for text in texts]),
        "frame": tokenizer.encode("").ids,
    }


def small_tokenizer(
    normalizer: normalizers.Normalizer | None,
    stages: list[pre_tokenizers.PreTokenizer],
    decoder: decoders.Decoder,
    **model: bool | str,
) -> tk.Tokenizer:
    tokenizer = tk.Tokenizer(tk.models.BPE())
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(stages)
    tokenizer.decoder = decoder
    is_byte_level = isinstance(decoder, decoders.ByteLevel)
    trainer = tk.trainers.BpeTrainer(
        vocab_size=330 if is_byte_level else 130,
        limit_alphabet=256 if is_byte_level else 60,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if is_byte_level else [MARK],
        special_tokens=["[CLS]", "[SEP]", "[UNK]"],
        show_progress=False,
    )
    tokenizer.train_from_iterator(PHRASES, trainer)
    definition = json.loads(tokenizer.to_str())
    definition["model"] |= model
    vocabulary = definition["model"]["vocab"]
    for byte in range(256 if model.get("byte_fallback") else 0):
        vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
    tokenizer = tk.Tokenizer.from_str(json.dumps(definition))
    tokenizer.add_special_tokens([tk.AddedToken("[MASK]", lstrip=True)])
    tokenizer.add_tokens(
        [
            tk.AddedToken("fox", single_word=True),
            tk.AddedToken("...", rstrip=True, normalized=False),
        ]
    )
    return tokenizer


def small_tokenizers() -> dict[str, tk.Tokenizer]:
    pre = pre_tokenizers
    to_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    from_pieces = decoders.Sequence(
        [
            decoders.Replace(MARK, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    marking = normalizers.Sequence([normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)])
    splits = [
        pre.Split("-", "removed"),
        pre.Split(tk.Regex("[aeiou]"), "merged_with_previous"),
        pre.Split(tk.Regex(r"\p{Lu}*"), "merged_with_next"),
        pre.Split(tk.Regex(r"\S"), "contiguous", invert=True),
    ]
    found = {
        "as RoBERTa's": small_tokenizer(
            None, [pre.Digits(), pre.ByteLevel()], decoders.ByteLevel()
        ),
        "as Llama 3's and Qwen's": small_tokenizer(
            normalizers.NFC(),
            [pre.Split(tk.Regex(WORDS), "isolated"), to_bytes],
            decoders.ByteLevel(),
            ignore_merges=True,
        ),
        "as Llama 2's": small_tokenizer(marking, [], from_pieces, byte_fallback=True),
        "as Mistral's": small_tokenizer(
            None, [pre.Metaspace(MARK, "first", split=False)], from_pieces, byte_fallback=True
        ),
        "with unknown tokens": small_tokenizer(
            normalizers.NFKC(), [pre.Metaspace()], from_pieces, unk_token="[UNK]", fuse_unk=True
        ),
        "with every kind of split": small_tokenizer(
            None, [*splits, to_bytes], decoders.ByteLevel()
        ),
    }
    found["as RoBERTa's"].post_processor = processors.RobertaProcessing(("[SEP]", 1), ("[CLS]", 0))
    found["as Llama 2's"].post_processor = processors.TemplateProcessing(
        "[CLS] $A", special_tokens=[("[CLS]", 0)]
    )
    return found


def rendered(source: str) -> str | None:
    try:
        return str(_compile_jinja_template(source).render(messages=MESSAGES, eos_token="</s>"))
    except Exception:
        return None


def decoder_configs() -> dict[str, dict[str, Any]]:
    """As people's files have them, with the keys that are left to their defaults left out."""
    sizes = {"vocab_size": 50, "hidden_size": 24, "intermediate_size": 20, "num_hidden_layers": 2}
    llama = sizes | {"model_type": "llama", "num_attention_heads": 4, "num_key_value_heads": 2}
    long = {"factor": 4.0, "original_max_position_embeddings": 32}
    llama3 = long | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    window = {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}
    return {
        "gpt2": {"model_type": "gpt2", "vocab_size": 50, "n_embd": 24, "n_layer": 2, "n_head": 3},
        "llama": sizes | {"model_type": "llama", "num_attention_heads": 3, "rope_theta": 50.0},
        "tied, with biases": llama
        | {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
        "linear rotary scaling": llama | {"rope_scaling": {"type": "linear", "factor": 2.0}},
        "llama3": llama | {"head_dim": 16, "rope_parameters": llama3 | {"rope_theta": 100.0}},
        "yarn": llama | {"head_dim": 16, "rope_scaling": long | {"rope_type": "yarn"}},
        "mistral": llama | {"model_type": "mistral", "sliding_window": 4},
        "qwen2": llama | {"model_type": "qwen2", "sliding_window": 2},
        "qwen2 with a window": llama | {"model_type": "qwen2"} | window,
        "qwen3": llama | {"model_type": "qwen3"},
    }


def decoded(config: dict[str, Any]) -> dict[str, Any]:
    made = hf.AutoConfig.for_model(**copy.deepcopy(config))
    model = hf.AutoModelForCausalLM.from_config(made).double().eval()
    fill_with_patterns(model)
    tokens, targets = label_pattern((2, 9), 0, 50), label_pattern((2, 9), 1, 50)
    targets[0, :4] = -100
    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 2] = 0
    logits = model(tokens, attention_mask=mask).logits
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten()).backward()
    gradients = [parameter.grad.flatten() for parameter in model.parameters()]
    return {
        "config": config,
        "saved": json.loads(made.to_json_string()),
        "names": [name for name, _ in model.named_parameters()],
        "logits": fingerprint(logits),
        "gradients": fingerprint(torch.cat(gradients)),
    }


def sampled(**options: float) -> dict[str, Any]:
    steps = {
        "repetition_penalty": hf.RepetitionPenaltyLogitsProcessor,
        "temperature": hf.TemperatureLogitsWarper,
        "top_k": hf.TopKLogitsWarper,
        "top_p": hf.TopPLogitsWarper,
        "min_p": hf.MinPLogitsWarper,
    }
    scores = pattern((1, 80), 0, -3, 3)
    for name, step in steps.items():
        if value := ({"top_k": 50} | options).get(name):
            scores = step(value)(label_pattern((1, 30), 1, 80), scores)
    return {"options": options, "probabilities": fingerprint(scores[0].softmax(0))}


@torch.no_grad()
def answered(folder: Path) -> dict[str, Any]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(
        QUESTION, add_generation_prompt=True, return_tensors="pt"
    )
    ids = prompt["input_ids"]
    tokens = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, ids.shape[1] :]
    return {
        "question": QUESTION[0]["content"],
        "prompt": ids[0].tolist(),
        "tokens": tokens.tolist(),
        "text": tokenizer.decode(tokens),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    packages = ("transformers", "tokenizers")
    small = {
        name: {"definition": json.loads(tokenizer.to_str())} | tokenized(tokenizer, SMALL_LINES)
        for name, tokenizer in small_tokenizers().items()
    }
    published = {
        name: tokenized(tk.Tokenizer.from_file(str(folder / name / "tokenizer.json")), LINES)
        for name in ("gpt2", CHAT_MODEL)
    }
    write_golden("bpe", {"small": small, "published": published}, packages)
    templates = [[source, rendered(source)] for source in TEMPLATES]
    write_golden("chat_templates", [MESSAGES, *templates], packages)
    write_golden("decoders", {name: decoded(c) for name, c in decoder_configs().items()}, packages)
    sampling = [
        sampled(temperature=0.7),
        sampled(top_k=3, repetition_penalty=1.5),
        sampled(top_k=0, top_p=0.6, temperature=2.0),
        sampled(top_p=0.9, min_p=0.3, repetition_penalty=0.8),
    ]
    write_golden(
        "generation", {"sampling": sampling, "chat": answered(folder / CHAT_MODEL)}, packages
    )


if __name__ == "__main__":
    main()
