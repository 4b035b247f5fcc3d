"""Kills and resumes a run, and reads it back with real TensorBoard, MLflow and safetensors.

Usage: check_readers.py STRETTO, with tracker-requirements.txt installed.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

os.environ.update(no_proxy="127.0.0.1", MLFLOW_DISABLE_TELEMETRY="true", STRETTO_NUM_THREADS="1")

RECIPE = """
model: {resnet_cifar: {model_name: resnet_20}}
train_dataset: {synthetic: {total_dataset_size: 320}}
val_dataset: {synthetic: {total_dataset_size: 32}}
optimizers: {sgd: {lr: 0.01, momentum: 0.9}}
callbacks: [lr_monitor, grad_monitor]
loggers: [tensorboard, {mlflow: {experiment_name: "a/b & ü", send_interval_seconds: 0.2}}]
progress_bar: false
max_duration: 3ep
train_batch_size: 16
save_interval: 15ba
autoresume: true
run_name: the run
"""
Series = list[tuple[int, float]]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def fetch(url: str) -> bytes | None:
    try:
        with urllib.request.urlopen(url, timeout=30) as reply:
            return bytes(reply.read())
    except OSError:
        return None


@contextmanager
def server(program: str, *arguments: str) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(Path(sys.executable).parent / program), *arguments]
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        url = f"http://127.0.0.1:{port}"
        wait_until(lambda: fetch(url))
        yield url
    finally:
        os.killpg(process.pid, 9)


def train(stretto: str) -> dict[str, Series]:
    Path("recipe.yaml").write_text(RECIPE)
    command = [stretto, "train", "-f", "recipe.yaml", "--run-dir", "run"]
    log = Path("run/metrics.jsonl")

    def kill_after(rows: int) -> None:
        with subprocess.Popen(command) as process:
            wait_until(lambda: log.exists() and log.read_text().count("\n") >= rows)
            process.kill()

    for rows in (9, 26, 44):
        kill_after(rows)
    subprocess.run([*command, "max_duration=4ep"], check=True)
    series: dict[str, Series] = {}
    for row in map(json.loads, log.read_text().splitlines()):
        for key, value in row.items():
            if not key.startswith("time/"):
                series.setdefault(key, []).append((row["time/batch"], value))
    assert [step for step, _ in series["loss/train/total"]] == list(range(80))
    return series


def check_mlflow(url: str, series: dict[str, Series]) -> None:
    import mlflow

    client = mlflow.MlflowClient(url)
    (run,) = client.search_runs([client.get_experiment_by_name("a/b & ü").experiment_id])
    assert (run.info.run_name, run.info.status) == ("the run", "FINISHED")
    assert run.data.params["max_duration"] == "3ep"
    assert run.data.tags["changed.max_duration"] == "4ep"
    for key, expected in series.items():
        history = client.get_metric_history(run.info.run_id, key)
        assert sorted((point.step, point.value) for point in history) == expected, key


def check_tensorboard(url: str, series: dict[str, Series]) -> None:
    def read(plugin: str, query: str) -> list[Any]:
        address = f"{url}/data/plugin/{plugin}?run=the%20run&tag={query}"
        wait_until(lambda: fetch(address))
        return list(json.loads(fetch(address) or ""))

    wait_until(lambda: len(read("scalars/scalars", "metrics/eval/Accuracy")) == 4)
    for key, expected in series.items():
        found = read("scalars/scalars", key)
        assert [point[1] for point in found] == [step for step, _ in expected], key
        assert all(abs(p[2] - v) <= 1e-7 * v for p, (_, v) in zip(found, expected, strict=True))
    assert "max_duration: 4ep" in read("text/text", "hyperparameters")[-1]["text"]


def check_format(path: Path) -> None:
    """Follows docs/checkpoints.md."""
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
        checksums = ""
        for name in sorted(file.keys()):
            part = file.get_slice(name)
            head = f"{name}\n{part.get_dtype()}\n{','.join(map(str, part.get_shape()))}\n"
            checksums += f"{zlib.crc32(head.encode() + file.get_tensor(name).tobytes()):08x}"
    assert checksums == metadata["stretto.tensor_crc32"]
    expected = metadata.pop("stretto.metadata_crc32")
    lines = "".join(f"{key}\n{value}\n" for key, value in sorted(metadata.items()))
    assert f"{zlib.crc32(lines.encode()):08x}" == expected


def main() -> None:
    stretto = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        os.chdir(directory)
        store = ("--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1")
        with server("mlflow", "server", *store) as url:
            os.environ["MLFLOW_TRACKING_URI"] = url
            series = train(stretto)
            check_mlflow(url, series)
        for loader in ("--load_fast=true", "--load_fast=false"):
            with server("tensorboard", "--logdir", "run/tensorboard_logs", loader) as url:
                check_tensorboard(url, series)
        check_format(Path("run/checkpoints/latest-rank0.safetensors"))
    print(f"MLflow and both of TensorBoard's loaders have each value of {len(series)} keys once")


if __name__ == "__main__":
    main()
