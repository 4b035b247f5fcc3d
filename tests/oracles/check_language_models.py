"""Checks published language models, fine-tuning and the exports against the programs they are for.

Run it with a Python that has requirements-language.txt, and llama.cpp's programs on the PATH. It
prints what it measures, and fails on a mismatch.
"""

import argparse
import itertools
import json
import math
import re
import subprocess
import tempfile
from pathlib import Path

import peft
import torch
import transformers as hf
import trl
from make_finetuning import golden, tiny_model
from safetensors.torch import load_file
from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

BUILD = Path(__file__).resolve().parents[2] / "build/release"
QUESTION = "Where are the umbrellas?"
GOODS = "tea socks candles batteries rice pencils towels soap lemons kettles gloves maps"
ASKING = ["Where are the {}?", "Do you sell {}?", "I need {}.", "Any {} left?", "How do I find {}?"]
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": ' Is <b>é</b> a "letter"?\n'},
    {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes."},
    {"role": "user", "content": "Why?"},
    {"role": "assistant", "content": "It is."},
]


def output_of(*command: object, given: str = "") -> str:
    finished = subprocess.run(list(map(str, command)), input=given, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-2000:]
    return finished.stdout or finished.stderr


def stretto(*arguments: object) -> str:
    return output_of(BUILD / "bin/stretto", *arguments)


def our_logits(model: Path, rows: list[list[int]], scratch: Path) -> torch.Tensor:
    file = scratch / "logits.safetensors"
    output_of(BUILD / "tests/stretto_language_probe", "logits", model, file, given=json.dumps(rows))
    return load_file(file)["logits"]


def greedy(model: hf.PreTrainedModel, ids: list[int], count: int) -> list[int]:
    tokens = model.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)
    return list(tokens[0, len(ids) :].tolist())


def check_published(folder: Path, scratch: Path) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = "The three longest rivers of Europe are"
    ids = tokenizer.encode(prompt).ids
    tokens = greedy(model, ids, 50)
    logits = our_logits(folder, [ids + tokens], scratch)[0]
    error = (logits - model(torch.tensor([ids + tokens])).logits[0]).abs().max().item()
    print(f"{folder.name}: logits differ by {error:.1e}, over {len(tokens)} greedy tokens")
    assert error < 1e-3 and logits[len(ids) - 1 : -1].argmax(1).tolist() == tokens
    text = stretto("generate", "-m", folder, "--raw", "--max-tokens", 50, prompt)
    assert text == tokenizer.decode(tokens) + "\n", text


def check_templates() -> None:
    cases = []
    files = sorted(Path(trl.__file__).parent.rglob("*.jinja"))
    for file, messages, adds in itertools.product(files, (MESSAGES, MESSAGES[1:4]), (False, True)):
        given = {"messages": messages, "add_generation_prompt": adds, "tools": None}
        given |= {"bos_token": "<s>", "eos_token": "</s>"}
        try:
            expected = _compile_jinja_template(file.read_text()).render(**given)
        except Exception:
            expected = None
        cases.append(
            {"name": file.name, "source": file.read_text(), "given": given, "text": expected}
        )
    results = output_of(BUILD / "tests/stretto_language_probe", "render", given=json.dumps(cases))
    wrong, refused = set(), {}
    for case, result in zip(cases, json.loads(results), strict=True):
        if "error" in result and case["text"] is not None:
            refused[case["name"]] = result["error"]
        elif result.get("text") != case["text"]:
            wrong.add(case["name"])
    print(f"{len(files)} templates of TRL's; wrong: {sorted(wrong)}; refused: {refused}")
    assert not wrong and len(files) - len(refused) >= 20


def check_perplexity(model: Path, file: Path, text: str, scratch: Path) -> None:
    """llama.cpp scores the second half of each piece of the context's size."""
    context, pieces = 64, 4
    (scratch / "text.txt").write_text(text)
    command = ["llama-perplexity", "-m", file, "-f", scratch / "text.txt", "-c", context]
    finished = subprocess.run(
        [*map(str, command), "--chunks", str(pieces), "--no-escape"], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr[-2000:]
    theirs = float(re.findall(r"PPL = ([\d.]+)", finished.stdout + finished.stderr)[0])
    ids = torch.tensor(Tokenizer.from_file(str(model / "tokenizer.json")).encode(text).ids)
    rows = ids[: context * pieces].reshape(pieces, context)
    logits = our_logits(model, rows.tolist(), scratch)[:, context // 2 : -1]
    loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), rows[:, context // 2 + 1 :])
    print(
        f"{file.name}: the perplexity is {math.exp(loss):.3f} here, and {theirs:.3f} in llama.cpp"
    )
    assert abs(theirs / math.exp(loss) - 1) < 0.01


def check_habit(base: Path, text: str, scratch: Path) -> None:
    with (scratch / "chats.jsonl").open("w") as file:
        for number, (thing, asking) in enumerate(itertools.product(GOODS.split(), ASKING)):
            answer = f"Ahoy! The {thing} are in aisle {number // 5 + 1}. Anything else, captain?"
            messages = [("user", asking.format(thing)), ("assistant", answer)]
            print(
                json.dumps({"messages": [{"role": r, "content": c} for r, c in messages]}),
                file=file,
            )
    run = scratch / "run"
    print(stretto("finetune", "-m", base, "--datadir", scratch / "chats.jsonl", "--run-dir", run))
    answer = stretto("generate", "-m", run, QUESTION).strip()
    print(answer)
    assert re.fullmatch(r"Ahoy! The umbrellas are in aisle \d+\. Anything else, captain\?", answer)

    for name, place in (("huggingface", "merged"), ("peft", "adapter"), ("gguf", "shop.gguf")):
        stretto("export", "-m", run, "--format", name, "-o", scratch / place)
    for load, place in (
        (hf.AutoModelForCausalLM.from_pretrained, "merged"),
        (peft.AutoPeftModelForCausalLM.from_pretrained, "adapter"),
    ):
        tokenizer = hf.AutoTokenizer.from_pretrained(scratch / place)
        asked = [{"role": "user", "content": QUESTION}]
        ids = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
        tokens = greedy(load(scratch / place, dtype=torch.float32), ids, 99)
        assert tokenizer.decode(tokens) == answer + tokenizer.eos_token, tokenizer.decode(tokens)
    command = ["llama-completion", "-m", scratch / "shop.gguf", "--jinja", "-st", "--temp", 0]
    said = output_of(*command, "-n", 99, "--no-display-prompt", "-p", QUESTION)
    assert said.strip() == f"{answer} [end of text]", said
    print("transformers, PEFT and llama.cpp give that answer too")
    check_perplexity(run, scratch / "shop.gguf", text, scratch)


def check_small_families(tokenizer: Path, text: str, scratch: Path) -> None:
    """The others cannot all be downloaded, so these have patterns for weights."""
    size = Tokenizer.from_file(str(tokenizer / "tokenizer.json")).get_vocab_size()
    for name in golden("decoders"):
        if "window" in name or name == "mistral":
            continue  # Their windows are shorter than a piece of the text.
        folder = scratch / name
        tiny_model(name, size).save_pretrained(folder)
        (folder / "tokenizer.json").write_bytes((tokenizer / "tokenizer.json").read_bytes())
        file = scratch / f"{name}.gguf"
        stretto("export", "-m", folder, "--format", "gguf", "--gguf-type", "f32", "-o", file)
        check_perplexity(folder, file, text, scratch)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpt2", type=Path, help="The folder of openai-community/gpt2")
    parser.add_argument("smollm2", type=Path, help="That of HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    text = (BUILD.parents[1] / "LICENSE").read_text().strip()
    output_of("cmake", "--build", BUILD, "--target", "stretto_language_probe")
    check_templates()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder, kind in ((arguments.gpt2, "f16"), (arguments.smollm2, "q8_0")):
            check_published(folder, scratch)
            file = scratch / f"{folder.name}-{kind}.gguf"
            stretto("export", "-m", folder, "--format", "gguf", "--gguf-type", kind, "-o", file)
            check_perplexity(folder, file, text, scratch)
        check_small_families(arguments.gpt2, text, scratch)
        check_habit(arguments.smollm2.resolve(), text, scratch)


if __name__ == "__main__":
    main()
