"""Times float32 inference beside ONNX Runtime and OpenVINO, in turns within one process.

It needs torch, timm, transformers, onnx, onnxruntime and openvino.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
from program import BUILT, spread

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
from stretto_ctypes import FLOAT32, INT64, Array, Stretto, array

MODELS = {
    "ResNet-18": "timm/resnet18.a1_in1k",
    "ResNet-50": "timm/resnet50.a1_in1k",
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "BERT-base": "google-bert/bert-base-uncased",
}
THREADS = len(os.sched_getaffinity(0))

Feed = dict[str, Any]
Runner = Callable[[Feed], Any]


def export_for_peers(name: str, folder: Path) -> None:
    """From PyTorch, as their users would; for texts, through ONNX Runtime's optimizer too."""
    import timm
    import torch
    import transformers
    from onnxruntime.transformers.optimizer import optimize_model

    folder.mkdir(parents=True, exist_ok=True)
    path = str(folder / "model.onnx")
    if name.startswith("timm/"):
        network = timm.create_model(name.removeprefix("timm/"), pretrained=True).eval()
        example = (torch.zeros(2, 3, 224, 224),)
        axes = {"input": {0: "batch"}}
        torch.onnx.export(
            network, example, path, input_names=[*axes], dynamic_axes=axes, dynamo=False
        )
        return
    embeds = name.startswith("sentence")
    kind = transformers.AutoModel if embeds else transformers.AutoModelForSequenceClassification
    encoder = kind.from_pretrained(name, attn_implementation="eager").eval()
    if not embeds:
        encoder.save_pretrained(folder / "classifier")

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = encoder

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            output = self.encoder(input_ids=ids, attention_mask=mask)[0]
            if not embeds:
                return output
            return torch.nn.functional.normalize((output * mask[..., None]).sum(1), dim=1)

    tokens = torch.ones(2, 9, dtype=torch.int64)
    mask = torch.tensor([[1] * 9, [1] * 5 + [0] * 4])
    axes = {key: {0: "batch", 1: "length"} for key in ("input", "attention_mask")}
    torch.onnx.export(
        Whole().eval(), (tokens, mask), path, input_names=[*axes], dynamic_axes=axes, dynamo=False
    )
    sizes = encoder.config.num_attention_heads, encoder.config.hidden_size
    optimize_model(path, "bert", *sizes).save_model_to_file(str(folder / "optimized.onnx"))


def onnx_runtime(path: Path) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def open_vino(path: Path, feeds: list[Feed]) -> Runner:
    core = openvino.Core()
    model = core.read_model(path)
    if len({feed["input"].shape for feed in feeds}) == 1:
        model.reshape({key: value.shape for key, value in feeds[0].items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": THREADS,
        "ENABLE_HYPER_THREADING": True,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True)[0]


def ours(stretto: Stretto, model: c_void_p) -> Runner:
    room = np.zeros(1 << 16, np.float32)

    def run(feed: Feed) -> Any:  # noqa: ANN401
        kinds = {"f": FLOAT32, "i": INT64}
        arrays = [
            array(key, x.ctypes.data, x.nbytes, kinds[x.dtype.kind], x.shape)
            for key, x in feed.items()
        ]
        output = Array(None, room.ctypes.data, room.nbytes)
        inputs = (Array * len(arrays))(*arrays)
        stretto.call("model_run", model, inputs, c_size_t(len(arrays)), byref(output))
        return room[: output.shape[0] * output.shape[1]].reshape(output.shape[0], -1)

    return run


def feeds_for(name: str, batch: int) -> list[Feed]:
    generator = np.random.default_rng(0)
    if name.startswith("timm/"):
        return [{"input": generator.standard_normal((batch, 3, 224, 224), np.float32)}]
    feeds = []
    for _ in range(max(32 // batch, 2)):
        lengths = generator.integers(8, 129, (batch, 1))
        mask = (np.arange(lengths.max()) < lengths).astype(np.int64)
        ids = generator.integers(1000, 20000, mask.shape) * mask
        feeds.append({"input": ids, "attention_mask": mask})
    return feeds


def milliseconds(run: Runner, feeds: list[Feed], seconds: float) -> float:
    time.sleep(0.25)  # The other runtimes' threads stop spinning meanwhile.
    run(feeds[0])
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        calls += len([run(feed) for feed in feeds])
    return 1000 * elapsed / calls


def compare(runners: dict[str, Runner], feeds: list[Feed], rounds: int) -> list[str]:
    for feed in feeds * 3:
        results = [run(feed) for run in runners.values()]
        for result in results[1:]:
            np.testing.assert_allclose(result, results[0], atol=2e-3)
    times: dict[str, list[float]] = {key: [] for key in runners}
    for _ in range(rounds):
        for key in random.sample([*runners], len(runners)):
            times[key].append(milliseconds(runners[key], feeds, 0.5))
    own = times["Stretto"]
    peers = [
        min(
            (values for key, values in times.items() if key.startswith(peer)), key=statistics.median
        )
        for peer in ("ONNX Runtime", "OpenVINO")
    ]
    ratios = [min(theirs) / mine for mine, *theirs in zip(own, *peers, strict=True)]
    return [*(f"{statistics.median(values):.2f}" for values in (own, *peers)), spread(ratios, 2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cache", type=Path, default=BUILT.parents[2] / "peer-models")
    parser.add_argument("--library", type=Path, default=BUILT.parents[1] / "libstretto_c.so")
    arguments = parser.parse_args()
    stretto = Stretto(str(arguments.library))
    print("| Milliseconds | Stretto | ONNX Runtime | OpenVINO | Ratio |\n|---|---|---|---|---|")
    for title in arguments.models:
        name, folder = MODELS[title], arguments.cache / title
        if not (folder / "model.onnx").exists():
            export_for_peers(name, folder)
        model = c_void_p()
        source = str(folder / "classifier") if (folder / "classifier").exists() else name
        stretto.call("model_load", source.encode(), b"cpu", byref(model))
        for batch in arguments.batches:
            feeds = feeds_for(name, batch)
            runners = {
                "Stretto": ours(stretto, model),
                "OpenVINO": open_vino(folder / "model.onnx", feeds),
            }
            runners |= {f"ONNX Runtime {x.stem}": onnx_runtime(x) for x in folder.glob("*.onnx")}
            cells = compare(runners, feeds, arguments.rounds)
            print(f"| {title}, batch {batch} | {' | '.join(cells)} |", flush=True)
        stretto.library.stretto_model_free(model)


if __name__ == "__main__":
    main()
