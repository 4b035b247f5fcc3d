"""Runs the cases that stretto_onnx_cases has written through onnx.checker and ONNX Runtime."""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

TOLERANCE = 1e-4
# The cases that train, or whose sizes depend on a mask, and what their refusals must name.
REFUSED = {
    r"layer_norm\(a \* kept|attend_dropping": "dropout_state",
    r"put\(a, (\(slice\(None\), b > 0\), 0.5|b > 0, c)\)": "nonzero",
}


def check(folder: Path) -> None:
    refusal = folder / "refusal"
    name = (folder / "name").read_text()
    for pattern, cause in REFUSED.items():
        if re.search(pattern, name):
            assert cause in refusal.read_text()
            return
    assert not refusal.exists(), refusal.read_text()
    path = folder / "model.onnx"
    onnx.checker.check_model(path, full_check=True)
    if "lora" in name:
        weights = onnx.load(path).graph.initializer
        assert not any("lora" in weight.name for weight in weights), "the adapters are not merged"
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    runs = sorted(folder.glob("run*.safetensors"))
    assert runs, "it has no results"
    for run in runs:
        ours = load_file(run)
        feed = {port.name: ours[f"input {i}"] for i, port in enumerate(session.get_inputs())}
        for i, theirs in enumerate(session.run(None, feed)):
            expected = ours[f"output {i}"]
            if expected.shape == (0,):  # It is random.
                assert np.isfinite(theirs).all()
                continue
            assert (theirs.shape, theirs.dtype) == (expected.shape, expected.dtype)
            finite = np.abs(expected[np.isfinite(expected)].astype(np.float64))
            scale = max(1.0, finite.max(initial=0)) if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(theirs, expected, rtol=0, atol=TOLERANCE * scale)


def main() -> int:
    onnxruntime.set_default_logger_severity(4)
    folders = sorted(Path(sys.argv[1]).iterdir())
    failures = 0
    for folder in folders:
        try:
            check(folder)
        except Exception as error:
            failures += 1
            print(
                f"{folder.name} {(folder / 'name').read_text()}: "
                f"{' '.join(str(error).split()):.400}"
            )
    print(f"{len(folders) - failures} of {len(folders)} cases pass")
    return 1 if failures or not folders else 0


if __name__ == "__main__":
    sys.exit(main())
