"""Stretto from Python through ctypes alone. It fine-tunes a model on a few texts, and asks it.

Usage: python3 stretto_ctypes.py LIBSTRETTO_C MODEL RUN_DIRECTORY [KEY=VALUE ...]
"""

import json
import sys
from collections.abc import Sequence
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_void_p,
    create_string_buffer,
    sizeof,
)

FLOAT32, INT64, TEXT = 1, 4, 7


class Array(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * 8),
    )


class Training(Structure):
    _fields_ = (
        ("run_directory", c_char_p),
        ("overrides", POINTER(c_char_p)),
        ("arrays", POINTER(Array)),
        ("array_count", c_size_t),
        ("memory_bytes", c_int64),
        ("threads", c_int32),
    )


class Stretto:
    def __init__(self, path: str) -> None:
        self.library = CDLL(path)
        self.library.stretto_last_error.restype = c_char_p

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, f"stretto_{function}")(*arguments) != 0:
            raise RuntimeError(self.library.stretto_last_error().decode())


def array(name: str, address: int, size: int, kind: int, shape: Sequence[int]) -> Array:
    return Array(name.encode(), address, size, kind, len(shape), (c_int64 * 8)(*shape))


def main() -> None:
    library, model_name, run_directory, *settings = sys.argv[1:]
    stretto = Stretto(library)
    rows = [(b"so fine", b"good"), (b"fine", b"good"), (b"so poor", b"bad"), (b"poor", b"bad")] * 8
    # The trainer keeps pointers to these, so they must outlast it.
    columns = [(c_char_p * len(rows))(*column) for column in zip(*rows, strict=True)]
    arrays = (Array * 2)(
        *(
            array(name, addressof(column), sizeof(column), TEXT, [len(rows)])
            for name, column in zip(("input", "target"), columns, strict=True)
        )
    )
    overrides = (c_char_p * (len(settings) + 2))(b"epochs=20", *map(str.encode, settings), None)
    training = Training(run_directory.encode(), overrides, arrays, 2, 1 << 30, 2)

    trainer, is_finished, progress = c_void_p(), c_int32(), c_double()
    stretto.call("trainer_from_model", model_name.encode(), byref(training), byref(trainer))
    while not is_finished.value:
        stretto.call("trainer_run", trainer, c_double(0.5), byref(is_finished))
        stretto.call("trainer_value", trainer, b"progress", byref(progress))
        print(f"{progress.value:.0%}", file=sys.stderr)
    stretto.library.stretto_trainer_free(trainer)

    model, answer = c_void_p(), create_string_buffer(4096)
    stretto.call("model_load", run_directory.encode(), None, byref(model))
    stretto.call("model_predict", model, b"so poor", answer, c_size_t(sizeof(answer)), None)
    print(json.loads(answer.value)["class"])
    stretto.library.stretto_model_free(model)


if __name__ == "__main__":
    main()
