"""Remakes tests/golden/mds with mosaicml-streaming, and has that read what Stretto writes."""

import argparse
import io
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import numpy as np
from PIL import Image
from streaming import MDSWriter, StreamingDataset
from streaming.base.compression import decompress
from streaming.base.hashing import get_hash, get_hashes
from streaming.base.util import merge_index

TESTS = Path(__file__).resolve().parents[1]
GOLDEN = TESTS / "golden/mds"
COMPRESSIONS = ["br", "bz2", "gz", "snappy", "zstd", "br:0", "bz2:1", "gz:0", "zstd:22"]
HASHES = sorted(get_hashes())
NUMBER = 'é "😀"'
Record = dict[str, object]


def ramp(shape: tuple[int, ...], sample: int, dtype: str) -> np.ndarray:
    return (np.arange(np.prod(shape)) * 3 + sample).reshape(shape).astype(dtype)


def image(channels: int, height: int, width: int, sample: int) -> Image.Image:
    return Image.fromarray(
        ramp((channels, height, width), sample, "uint8").transpose(1, 2, 0).squeeze()
    )


def plain_record(i: int) -> Record:
    record: Record = {
        name: np.iinfo(name).max - i for name in ("uint8", "uint16", "uint32", "uint64", "int64")
    }
    record |= {name: np.iinfo(name).min + i for name in ("int8", "int16", "int32")}
    record |= dict.fromkeys(("float16", "float32", "float64"), 0.1 * i)
    return record | {
        "bytes": bytes(i) + b"\xff",
        "str": "naïve " + "x" * 40 * i,
        "json": {"a": [1, None]},
        "int": -(2**63) + i,
        "str_int": -i,
        "str_float": 1.5 * i,
        "str_decimal": Decimal("3.14159265358979323846264338"),
        "ndarray": ramp((2, 3), i, "float16"),
        "ndarray:int16": ramp((i + 255,), -7, "int16"),
        "ndarray:uint8:2,3,3": ramp((2, 3, 3), i, "uint8"),
        "pil": image(i % 4 + 1, 2, 5, i),
        "list[pil]": [image(3, 2, 5, i)] * i,
    }


def image_record(i: int) -> Record:
    one, file = image(3, 4, 6, i), io.BytesIO()
    one.save(file, "JPEG", quality=95)
    lists = {
        "list[jpeg]": [one] * 2,
        "list[png]": [one] * 2,
        "jpeg_array": [bytearray(file.getvalue())] * 2,
    }
    return {"jpeg": one, "png": one, **lists}


def write(
    out: Path, record: Callable[[int], Record], compression: str = "", hashes: tuple[str, ...] = ()
) -> None:
    columns = {name: name for name in record(0)} | {NUMBER: "int"}
    with MDSWriter(
        out=str(out),
        columns=columns,
        compression=compression or None,
        hashes=list(hashes),
        size_limit=4000,
    ) as writer:
        for i in range(5):
            writer.write(record(i) | {NUMBER: i})


def write_oddities() -> None:
    """An oversized first sample makes an empty shard."""
    parts = [GOLDEN / "merged" / name for name in ("part one", "partie à deux")]
    for first, part in zip((0, 2), parts, strict=True):
        with MDSWriter(
            out=str(part), columns={"id": "int", "thing": "pkl"}, size_limit=300
        ) as writer:
            for i in (first, first + 1):
                writer.write({"id": i, "thing": "x" * 400})
    merge_index([str(part / "index.json") for part in parts], str(GOLDEN / "merged"))

    colours = image(3, 3, 10, 40)
    with MDSWriter(out=str(GOLDEN / "modes"), columns={"pil": "pil", "rgb": "png"}) as writer:
        for mode in ("1", "L", "CMYK"):
            writer.write(
                {"pil": colours.convert(mode), "rgb": colours.convert(mode).convert("RGB")}
            )
        for mode in ("I", "F", "I;16"):
            writer.write({"pil": colours.convert("L").convert(mode), "rgb": colours.convert("L")})


def are_alike(ours: object, theirs: object, is_lossy: bool) -> bool:
    if isinstance(ours, list) and isinstance(theirs, list):
        return all(are_alike(a, b, is_lossy) for a, b in zip(ours, theirs, strict=True))
    if is_lossy:
        return bool(np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).max() <= 4)
    return bool(np.array_equal(np.asarray(ours), np.asarray(theirs)))


def check_ours(program: Path, out: Path, kind: str, compression: str) -> None:
    subprocess.check_call([program, out, kind, compression, *HASHES])
    for shard in json.loads((out / "index.json").read_text())["shards"]:
        stored = (out / (shard["zip_data"] or shard["raw_data"])["basename"]).read_bytes()
        for key, content in [
            ("zip_data", stored),
            ("raw_data", decompress(compression or None, stored)),
        ]:
            assert not shard[key] or shard[key]["hashes"] == {
                name: get_hash(name, content) for name in HASHES
            }
    dataset = StreamingDataset(
        remote=str(out), local=f"{out}.cache", validate_hash="xxh64", batch_size=1
    )
    assert len(dataset) == 5
    for i in range(5):
        given = (plain_record if kind == "plain" else image_record)(i) | {NUMBER: i}
        for name, value in given.items():
            expected = np.dtype(name).type(value) if name.startswith("float") else value
            if name == "jpeg_array":
                expected = given["list[jpeg]"]
            assert are_alike(dataset[i][name], expected, "jpeg" in name), (
                kind,
                compression,
                i,
                name,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Stretto is installed")
    prefix = parser.parse_args().prefix.resolve()
    shutil.rmtree(GOLDEN, ignore_errors=True)
    write(GOLDEN / "plain", plain_record, hashes=tuple(HASHES))
    write(GOLDEN / "images", image_record, "zstd")
    for compression in COMPRESSIONS[:5]:
        write(GOLDEN / compression, lambda i: {"str": "abc" * 100 * i}, compression, ("sha1",))
    write_oddities()

    with tempfile.TemporaryDirectory() as scratch:
        program, library = Path(scratch, "write_mds"), next(prefix.glob("lib*/**/libstretto.so"))
        flags = ["-std=c++20", f"-I{prefix}/include", f"-I{TESTS}", f"-Wl,-rpath,{library.parent}"]
        subprocess.check_call(
            ["c++", *flags, TESTS / "oracles/write_mds.cpp", library, "-o", program]
        )
        for kind in ("plain", "images"):
            for compression in ["", *COMPRESSIONS]:
                check_ours(
                    program, Path(scratch, kind + compression.replace(":", "")), kind, compression
                )
    encodings = len(plain_record(0) | image_record(0))
    print(
        f"read back: {encodings} encodings, {len(COMPRESSIONS)} compressions, {len(HASHES)} hashes"
    )


if __name__ == "__main__":
    main()
