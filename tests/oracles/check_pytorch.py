"""Exchanges tensors with real PyTorch by DLPack, and has it load weights that Stretto trained."""

import argparse
import ctypes
import gc
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch_models import ResNetCifar

HERE = Path(__file__).resolve().parent
TYPES = [torch.bool, torch.uint8, torch.int32, torch.int64]
TYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]
# A capsule keeps the pointer to its name.
NAMES = {"": (b"dltensor", b"used_dltensor")}
NAMES["_versioned"] = (b"dltensor_versioned", b"used_dltensor_versioned")
POINTER, TEXT = ctypes.c_void_p, ctypes.c_char_p


def declare(library: ctypes.CDLL, name: str, result: type | None, *arguments: type) -> None:
    function = getattr(library, name)
    function.restype, function.argtypes = result, arguments


class Stretto:
    """Its tensors are addresses here."""

    def __init__(self, prefix: Path, scratch: Path) -> None:
        library = next(prefix.glob("lib*/**/libstretto.so"))
        shim = scratch / "shim.so"
        flags = ["-std=c++20", "-shared", "-fPIC", f"-I{prefix}/include"]
        linked = [str(library), f"-Wl,-rpath,{library.parent}"]
        subprocess.check_call(["c++", *flags, HERE / "interop_shim.cpp", *linked, "-o", shim])
        # With the interpreter's lock held, which PyTorch's deleters may need.
        self.calls = ctypes.PyDLL(str(shim))
        self.form = "_versioned"
        declare(self.calls, "error_message", TEXT)
        declare(self.calls, "allocated_bytes", ctypes.c_int64)
        declare(self.calls, "drop", None, POINTER)
        declare(self.calls, "fill", None, POINTER, ctypes.c_double)
        declare(self.calls, "predict", POINTER, TEXT, POINTER)
        for name in ("take", "give", "take_versioned", "give_versioned", "cloned"):
            declare(self.calls, name, POINTER, POINTER)
        declare(ctypes.pythonapi, "PyCapsule_GetPointer", POINTER, ctypes.py_object, TEXT)
        declare(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, ctypes.py_object, TEXT)
        declare(ctypes.pythonapi, "PyCapsule_New", ctypes.py_object, POINTER, TEXT, POINTER)

    def checked(self, address: int | None) -> int:
        if address is None:
            raise ValueError(self.calls.error_message().decode())
        return address

    def take(self, x: torch.Tensor) -> int:
        unused, used = NAMES[self.form]
        capsule = x.__dlpack__(max_version=(1, 0) if self.form else None)
        managed = ctypes.pythonapi.PyCapsule_GetPointer(capsule, unused)
        ours = self.checked(self.calls_to("take")(managed))
        ctypes.pythonapi.PyCapsule_SetName(capsule, used)
        return ours

    def give(self, ours: int) -> torch.Tensor:
        """Leaves PyTorch as the only holder."""
        managed = self.calls_to("give")(ours)
        self.calls.drop(ours)
        return torch.from_dlpack(ctypes.pythonapi.PyCapsule_New(managed, NAMES[self.form][0], None))

    def calls_to(self, name: str) -> Callable[[int], int]:
        function: Callable[[int], int] = getattr(self.calls, name + self.form)
        return function


def views(dtype: torch.dtype) -> list[torch.Tensor]:
    x = (torch.arange(120) % 7).reshape(2, 3, 4, 5).to(dtype)
    last = x.contiguous(memory_format=torch.channels_last)
    return [
        x,
        last,
        x.permute(3, 0, 2, 1),
        last[1, :, 1::2],
        x[1, 2, 3, 4],
        x[:1].expand(3, 3, 4, 5),
    ]


def check_sharing(stretto: Stretto) -> None:
    for dtype in TYPES:
        for x in views(dtype):
            ours = stretto.take(x)
            assert torch.equal(stretto.give(stretto.calls.cloned(ours)), x), "Stretto misread it"
            back = stretto.give(ours)
            assert (back.data_ptr(), back.dtype, back.shape) == (x.data_ptr(), dtype, x.shape)
            assert torch.equal(back, x)
        x = views(dtype)[3]
        ours = stretto.take(x)
        stretto.calls.fill(ours, 1)
        assert bool((x == 1).all()), "PyTorch did not see what Stretto wrote"
        stretto.calls.drop(ours)
    print(f"{len(TYPES)} types in {len(views(torch.bool))} layouts pass both ways with no copy")


def check_lifetimes(stretto: Stretto) -> None:
    array = np.ones(1000, np.float32)
    alive = weakref.ref(array)
    ours = stretto.take(torch.from_numpy(array))
    del array
    gc.collect()
    assert alive() is not None, "PyTorch's memory went while Stretto held it"

    before = stretto.calls.allocated_bytes()
    theirs = stretto.give(stretto.calls.cloned(ours))
    assert stretto.calls.allocated_bytes() >= before + 4000 and theirs.sum() == 1000
    del theirs
    assert stretto.calls.allocated_bytes() == before, "Stretto's memory was not freed"
    stretto.calls.drop(ours)
    assert alive() is None, "PyTorch's memory was not freed"
    print("each side's memory is freed when the other lets go, and no sooner")


def check_refusals(stretto: Stretto) -> None:
    for dtype, name in [(torch.int16, "int16"), (torch.complex64, "complex64")]:
        try:
            stretto.take(torch.zeros(2, dtype=dtype))
        except ValueError as error:
            assert name in str(error)
            print(error)
        else:
            raise AssertionError(f"{name} was taken")


@torch.no_grad()
def check_weights(stretto: Stretto, prefix: Path, run: Path) -> None:
    command = [
        str(prefix / "bin/stretto"),
        "train",
        "-f",
        "resnet20_baseline",
        "--run-dir",
        str(run),
    ]
    settings = "train_dataset=synthetic val_dataset=null train_batch_size=32 max_duration=40ba"
    subprocess.run([*command, *settings.split(), "device=cpu"], check=True, capture_output=True)
    model = ResNetCifar(20).eval()
    model.load_state_dict(load_file(run / "weights.safetensors"), strict=True)
    images = torch.randn(64, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    inputs = stretto.take(images)
    logits = stretto.give(stretto.checked(stretto.calls.predict(bytes(run), inputs)))
    stretto.calls.drop(inputs)
    expected = model(images)
    error = float((logits - expected).norm() / expected.norm())
    print(f"PyTorch's logits from the trained weights differ by {error:.1e}")
    assert error < 1e-5 and torch.equal(logits.argmax(1), expected.argmax(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Stretto is installed")
    prefix = parser.parse_args().prefix.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        stretto = Stretto(prefix, Path(scratch))
        for stretto.form, (capsule_name, _) in NAMES.items():
            print(f"as {capsule_name.decode()}:")
            check_sharing(stretto)
            check_lifetimes(stretto)
            check_refusals(stretto)
        check_weights(stretto, prefix, Path(scratch, "run"))


if __name__ == "__main__":
    main()
