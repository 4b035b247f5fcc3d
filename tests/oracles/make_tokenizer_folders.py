"""Pins the ids that Hugging Face gives for tokenizer folders of every age and kind."""

import json
import tempfile
from pathlib import Path
from typing import Any

import transformers as hf
from common import write_golden

WORDS = "the film was good Good cafe café co ##vid covid e ##1 unused [ ] / < > 猫 ##s new york"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused1]", *WORDS.split()]
TEXTS = [
    "The [E1] film [/E1] was [unused1] Good, [MASK] [e1]",
    "Café COVID19 covid19s xcovid19 <url> <URL>",
    "New  York, new york 猫猫猫 the_co co cos <unk> zebra",
]


def saved(tokenizer: hf.PreTrainedTokenizerBase) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        files = {path.name: json.loads(path.read_text()) for path in Path(folder).glob("*.json")}
    return dict(sorted(files.items()))


def loaded(files: dict[str, Any]) -> hf.PreTrainedTokenizerBase:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in ({"config.json": {"model_type": "bert"}} | files).items():
            text = content if isinstance(content, str) else json.dumps(content)
            (Path(folder) / name).write_text(text)
        return hf.AutoTokenizer.from_pretrained(folder)


def folders() -> dict[str, dict[str, Any]]:
    plain = {"vocab.txt": "\n".join(VOCABULARY) + "\n"}
    size = len(VOCABULARY)
    grown = loaded(plain | {"tokenizer_config.json": {"model_max_length": 64}})
    grown.add_special_tokens({"additional_special_tokens": ["[E1]", "[/E1]", "[unused1]"]})
    grown.add_tokens(["Covid19", "new york", "猫猫", hf.AddedToken("co", single_word=True)])
    grown.add_tokens([hf.AddedToken("<URL>", normalized=False)])
    modern = saved(grown)
    definition = {"tokenizer.json": modern["tokenizer.json"]}
    cased = saved(loaded(plain | {"tokenizer_config.json": {"do_lower_case": False}}))
    return {
        "saved today": modern,
        "with a stale vocab.txt": modern | {"vocab.txt": "\n".join(reversed(VOCABULARY))},
        "cased": cased,
        "settings overrule the normalizer": definition
        | {"tokenizer_config.json": {"do_lower_case": False, "strip_accents": True}},
        "a general class follows the normalizer": {
            "tokenizer.json": cased["tokenizer.json"],
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"},
        },
        "silent settings mean lower case": plain | {"tokenizer_config.json": {}},
        "older files": plain
        | {
            "tokenizer_config.json": {"do_lower_case": True},
            "added_tokens.json": {"covid19": size + 1, "[/E1]": size},
            "special_tokens_map.json": {"additional_special_tokens": ["[/E1]", "[unused1]"]},
        },
        "the decoder overrules the older files": plain
        | {
            "tokenizer_config.json": {
                "added_tokens_decoder": {str(size): {"content": "<url>", "normalized": True}},
                "additional_special_tokens": ["[/E1]"],
            },
            "added_tokens.json": {"covid19": size},
        },
        "another unknown token": {
            "vocab.txt": plain["vocab.txt"].replace("[UNK]", "<unk>"),
            "tokenizer_config.json": {"unk_token": "<unk>", "tokenize_chinese_chars": False},
        },
    }


if __name__ == "__main__":
    cases = {
        name: {"files": files, "ids": loaded(files)(TEXTS, add_special_tokens=False)["input_ids"]}
        for name, files in folders().items()
    }
    write_golden("tokenizer_folders", {"texts": TEXTS, "folders": cases})
