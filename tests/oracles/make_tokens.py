"""Pins the tokenizer, and BERT-base's logits, to Hugging Face's.

The folder is one that scripts/fetch-pretrained has filled.
"""

# ruff: noqa: RUF001
import argparse
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers as hf
from common import GOLDEN, label_pattern, write_golden
from safetensors.torch import save_file

LINES = 10_000
LINES_TO_A_SUM = 100
PUBLISHED = ["bert-base-uncased", "bert-base-cased", "bert-base-multilingual-cased"]

# Lines are made of these, and of letters from the ranges.
PHRASES = [
    "The quick brown fox", "unaffable", "PRE-TRAINING", "don't", "it’s", "“quoted”", "e.g.,",
    "3.14", "$1,000.50", "a+b=c^2", "x_y", "<b>&amp;</b>", "user@example.org", "C:\\Temp\\a.txt",
    "##ing", "...", "—", "¿Qué?", "naïve café", "cafe\u0301", "Ångström", "Straße", "ẞ",
    "İstanbul", "ıI", "ǅungla", "Tiếng Việt", "a\u0323\u0307\u0316", "œuvre", "ﬁn", "ΟΔΥΣΣΕΥΣ",
    "ὈΔΌΣ", "Привет, мир", "Ёж", "שָׁלוֹם", "مَرْحَبًا", "नमस्ते", "สวัสดี", "你好，世界。",
    "東京タワーへ行こう", "ガギグ", "ｶﾞｷﾞ", "한국어", "ＡＢＣ１２３", "𠀀𪛖", "😀", "👩‍👩‍👧",
    "👍🏽", "🇫🇷", "❤️", "1️⃣", "½²™", "\t", "\r\n", "\x00", "\x07", "\x0b", "\x1b[0m", "\x7f",
    "\x85", "\xa0", "soft\xadhyphen", "\u200b", "\u202e", "\u2028", "\u3000", "\ufeff", "\ufffd",
    "\ue000", "[MASK]", "[mask]", "[SEP]", "[CLS]", "[PAD][UNK]", "[unused1]", "a" * 100,
    "é" * 101,
]  # fmt: skip
RANGES = [
    (0, 0x20), (0x20, 0x7F), (0x61, 0x7B), (0x7F, 0x250), (0x250, 0x370), (0x370, 0x530),
    (0x591, 0x5F5), (0x620, 0x700), (0x900, 0x970), (0xE00, 0xE5C), (0x1100, 0x1200),
    (0x1E00, 0x2000), (0x2000, 0x2070), (0x2070, 0x2800), (0x3000, 0x3100), (0x3400, 0xA000),
    (0xAC00, 0xD7A4), (0xF900, 0xFB50), (0xFF00, 0x10000), (0x1F300, 0x1F700), (0x20000, 0x2FA20),
]  # fmt: skip
SENTENCES = [
    "The capital of France is [MASK].",
    "Naïve [MASK] make café au lait in 東京, don't they?",
]


def varied_lines() -> Iterator[str]:
    """tests/text/tokenizer_test.cpp makes the same."""
    draws = itertools.cycle(label_pattern((400_000,), 0, 2**24).tolist())
    for _ in range(LINES):
        line = ""
        for _ in range(next(draws) % 12):
            if next(draws) % 2:
                line += PHRASES[next(draws) % len(PHRASES)]
            else:
                low, high = RANGES[next(draws) % len(RANGES)]
                line += "".join(
                    chr(low + next(draws) % (high - low)) for _ in range(next(draws) % 5)
                )
            line += " " if next(draws) % 3 else ""
        yield line


def checksums(tokenizer: hf.BertTokenizerFast) -> list[int]:
    rows = tokenizer(list(varied_lines()), add_special_tokens=False)["input_ids"]
    texts = ["".join(f"{token} " for token in row) + "\n" for row in rows]
    starts = range(0, LINES, LINES_TO_A_SUM)
    return [zlib.crc32("".join(texts[at : at + LINES_TO_A_SUM]).encode()) for at in starts]


def small_vocabulary() -> Path:
    """The letters and the first few syllables of the phrases, with and without their capitals."""
    words = " ".join(PHRASES + [phrase.lower() for phrase in PHRASES]).split()
    pieces = {w[at : at + size] for w in words for at in range(len(w)) for size in (1, 3)}
    printable = sorted(piece for piece in pieces if piece.isprintable())
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *printable]
    path = GOLDEN / "bert/vocabulary.txt"
    path.write_text("\n".join(dict.fromkeys(tokens + ["##" + p for p in printable])) + "\n")
    return path


def truncated_pairs(tokenizer: hf.BertTokenizerFast) -> list[dict[str, object]]:
    texts = [" ".join("abcdefghijklmnop"[:count]) for count in (0, 2, 5, 6, 16)]
    return [
        {"text": text, "pair": pair}
        | dict(tokenizer(text, pair or None, truncation=True, padding="max_length", max_length=12))
        for text, pair in itertools.product(texts[1:], texts)
    ]


@torch.no_grad()
def save_logits(folder: Path) -> None:
    """Every 61st of each token's, and the greatest."""
    batch = hf.AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt")
    logits = hf.BertForMaskedLM.from_pretrained(folder)(**batch).logits
    real = logits[batch["attention_mask"] == 1]
    parts = {"some": real[:, ::61].contiguous(), "greatest": real.amax(1)}
    save_file(parts, GOLDEN / "bert_base_logits.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    small = str(small_vocabulary())
    settings: list[dict[str, bool]] = [
        {"do_lower_case": True},
        {"do_lower_case": False},
        {"do_lower_case": True, "strip_accents": False, "tokenize_chinese_chars": False},
        {"do_lower_case": False, "strip_accents": True},
    ]
    golden = {
        "phrases": PHRASES,
        "ranges": RANGES,
        "sentences": SENTENCES,
        "small": [
            {"options": options, "checksums": checksums(hf.BertTokenizerFast(small, **options))}
            for options in settings
        ],
        "published": {
            name: checksums(hf.BertTokenizerFast.from_pretrained(folder / name))
            for name in PUBLISHED
        },
        "pairs": truncated_pairs(hf.BertTokenizerFast(small)),
    }
    write_golden("tokens", golden)
    save_logits(folder / PUBLISHED[0])


if __name__ == "__main__":
    main()
