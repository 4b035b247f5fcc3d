"""Kills the example guest a hundred times, and compares its weights with an unbroken run's.

Usage: kill_guest.py PROGRAM MODEL MEBIBYTES [KEY=VALUE ...]
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

KILLS = 100


def tensors_in(path: Path) -> bytes:
    content = path.read_bytes()
    return content[8 + int.from_bytes(content[:8], "little") :]


def live(command: list[str], slices: int | None, seconds: float) -> tuple[int, int, int]:
    """Kills it some seconds after so many slices. Gives its status, peak KiB and lines."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    assert process.stdout
    lines = 0
    while lines != slices and process.stdout.readline():
        lines += 1
    if slices is not None:
        time.sleep(seconds)
        os.kill(process.pid, signal.SIGKILL)
    _, status, usage = os.wait4(process.pid, 0)
    process.stdout.close()
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_maxrss, lines


def main() -> None:
    program, model, budget, *settings = sys.argv[1:]
    random.seed(1)

    def command(directory: str) -> list[str]:
        return [program, model, directory, budget, "save_interval=1ba", *settings]

    status, peak, slices = live(command("unbroken"), None, 0)
    assert status == 0
    rows = [json.loads(line) for line in Path("unbroken/metrics.jsonl").read_text().splitlines()]
    sizes = [row[key] for row in rows if (key := "trainer/device_train_microbatch_size") in row]
    assert sizes[-1] < 16, "the budget has not made the microbatches smaller"

    # On average a life is half of a hundredth of the run, and some end while it is being loaded.
    for _ in range(KILLS):
        lived = random.randint(0, max(slices // KILLS, 2))
        status, used, _ = live(command("broken"), lived, random.uniform(0, 0.05 if lived else 0.3))
        assert status == -signal.SIGKILL, f"it ended by itself, with {status}"
        peak = max(peak, used)
    reached = Path("broken/metrics.jsonl").read_text().count("loss/train/total")
    assert reached > 0, "the killed runs have trained nothing"
    status, used, _ = live(command("broken"), None, 0)
    assert status == 0
    peak = max(peak, used)

    print(f"{KILLS} kills in {reached} of {len(sizes)} batches; microbatches of {sizes[-1]:.0f}")
    print(f"at most {peak // 1024} MiB of {budget} were resident")
    assert peak <= int(budget) * 1024
    weights = [tensors_in(Path(run, "weights.safetensors")) for run in ("unbroken", "broken")]
    assert weights[0] == weights[1], "the weights differ"


if __name__ == "__main__":
    main()
