"""Makes small image files of every kind, and pins them to PIL, torchvision and Composer."""

import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import GOLDEN, pattern
from composer.algorithms.augmix import augmix_image
from composer.algorithms.randaugment import randaugment_image
from composer.algorithms.utils import augmentation_sets
from draws import Generator, drawing_from
from PIL import Image, ImageOps, PngImagePlugin
from safetensors.torch import save_file
from torch import Tensor
from torchvision import transforms
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

FILES = GOLDEN / "images"
ORIENTATION = 274
BICUBIC = transforms.InterpolationMode.BICUBIC


def picture(height: int, width: int, grain: float = 0.15) -> Image.Image:
    """Patches of colour with some grain, and short of the full range."""
    patches = torch.nn.functional.interpolate(
        pattern((1, 3, 5, 7), 0, 0.2, 0.75), (height, width), mode="bilinear"
    )[0]
    patches[:, height // 4 : height // 2, width // 3 :] *= 0.8
    return to_pil_image((patches + pattern((3, height, width), 1, -grain, grain)).float())


def write_interlaced_16_bit_png(path: Path, image: Image.Image) -> None:
    """PIL writes neither. The passes are Adam7's: first row, first column and their steps."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    levels = (np.asarray(image, np.uint16) * 257).astype(">u2")
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2)]
    passes += [(0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [
        b"\0" + row.tobytes() for y, x, down, across in passes for row in levels[y::down, x::across]
    ]
    header = struct.pack(">IIBBBBB", *image.size, 16, 2, 0, 0, 1)
    chunks = [
        chunk(b"IHDR", header),
        chunk(b"IDAT", zlib.compress(b"".join(rows))),
        chunk(b"IEND", b""),
    ]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def write_files() -> None:
    image = picture(19, 26)
    grey = image.convert("L")
    image.save(FILES / "baseline.jpg")
    image.save(FILES / "progressive.jpg", progressive=True, subsampling=0)
    grey.save(FILES / "grey.jpg")
    Image.merge("CMYK", [*image.split(), grey.point(lambda level: level // 3)]).save(
        FILES / "cmyk.jpg"
    )
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION] = orientation
        image.save(FILES / f"turned{orientation}.jpg", exif=exif)
        if orientation == 6:
            image.save(FILES / "turned.png", exif=exif)
            picture(203, 261, 0.02).save(FILES / "large_turned.jpg", exif=exif)
    picture(203, 261, 0.02).save(FILES / "large.jpg")
    image.save(FILES / "rgb.png")
    grey.save(FILES / "grey.png")
    image.convert("1").save(FILES / "one_bit.png")
    image.quantize(13).save(FILES / "palette.png")
    image.quantize(13).save(FILES / "palette_alpha.png", transparency=3)
    Image.merge("RGBA", [*image.split(), ImageOps.equalize(grey)]).save(FILES / "alpha.png")
    Image.merge("LA", [grey, ImageOps.mirror(grey)]).save(FILES / "grey_alpha.png")
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(FILES / "grey16.png")
    write_interlaced_16_bit_png(FILES / "interlaced16.png", image)


def write_other_formats() -> None:
    image = picture(9, 13)
    see_through = Image.merge("RGBA", [*image.split(), ImageOps.equalize(image.convert("L"))])
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    image.save(FILES / "lossy.webp")
    see_through.save(FILES / "alpha.webp", lossless=True)
    image.save(FILES / "turned.webp", exif=exif)
    image.save(FILES / "moving.webp", save_all=True, append_images=[ImageOps.flip(image)])
    image.save(FILES / "rgb.bmp")
    image.quantize(13).save(FILES / "palette.bmp")
    see_through.save(FILES / "padded.bmp")
    image.save(FILES / "lzw.tiff", compression="tiff_lzw")
    see_through.save(FILES / "alpha.tiff")
    image.save(FILES / "turned.tiff", exif=exif)
    Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257).save(FILES / "grey16.tiff")
    picture(19, 17).quantize(13).save(FILES / "interlaced.gif", transparency=3, interlace=True)
    image.save(FILES / "moving.gif", save_all=True, append_images=[ImageOps.flip(image)])

    xmp = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'
    image.save(FILES / "turned_xmp.jpg", xmp=xmp.encode())
    raw = exif.tobytes()
    profile, packed = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(raw):8}\n{raw.hex()}\n", zip=True)
    packed.add_itxt("XML:com.adobe.xmp", xmp, zip=True)
    image.save(FILES / "turned_text.png", pnginfo=profile)
    image.save(FILES / "turned_xmp.png", pnginfo=packed)
    (FILES / "padded.jpg").write_bytes((FILES / "baseline.jpg").read_bytes()[:-2] + bytes(64))


def as_seen(name: str) -> Image.Image:
    """Upright, on white, in 8 bits."""
    image = ImageOps.exif_transpose(Image.open(FILES / name))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(
        Image.new("RGBA", image.size, "white"), image.convert("RGBA")
    ).convert("RGB")


def sample_random(seed: int) -> Generator:
    return Generator(seed).fork(2).fork(0).fork(0)


def transformed() -> dict[str, Tensor]:
    results = {}
    steps: dict[str, list[Any]] = {
        "evaluation": [transforms.Resize(23), transforms.CenterCrop(18)],
        "bicubic": [transforms.Resize(23, BICUBIC), transforms.CenterCrop(18)],
        "squashed": [transforms.Resize((23, 23), BICUBIC), transforms.CenterCrop(18)],
        "centre": [transforms.CenterCrop(22)],
        "resized": [transforms.Resize(13)],
        "training": [transforms.RandomResizedCrop(14), transforms.RandomHorizontalFlip()],
        "resized_training": [
            transforms.Resize(23),
            transforms.RandomResizedCrop(14),
            transforms.RandomHorizontalFlip(),
        ],
    }
    for name in ("large.jpg", "large_turned.jpg", "turned7.jpg", "rgb.png"):
        for kind, chain in steps.items():
            for seed in range(4 if kind == "training" else 1):
                with drawing_from(sample_random(seed)):
                    results[f"view/{name}/{kind}/{seed}"] = pil_to_tensor(
                        transforms.Compose(chain)(as_seen(name))
                    )
    return results


def augmented() -> dict[str, Tensor]:
    results = {}
    colour = as_seen("rgb.png")
    for name, operations in augmentation_sets.items():
        first_operation = {seed: Generator(seed).randint(len(operations)) for seed in range(200)}
        # Each operation alone, three times in the first set, and then chains.
        wanted = {"all": range(13), "safe": [3], "original": range(9, 13)}[name]
        for operation in wanted:
            for seed in [s for s, first in first_operation.items() if first == operation][
                : 3 if name == "all" else 1
            ]:
                with drawing_from(Generator(seed)):
                    results[f"randaugment/3/{name}/1/{seed}"] = randaugment_image(
                        colour, 9, 1, operations
                    )
        for seed, image in enumerate([colour, colour, colour.convert("L"), colour.convert("L")]):
            channels = len(image.getbands())
            with drawing_from(Generator(seed)):
                results[f"randaugment/{channels}/{name}/4/{seed}"] = randaugment_image(
                    image, 9, 4, operations
                )
            depth = [-1, 2][seed % 2]
            with drawing_from(Generator(seed)):
                results[f"augmix/{channels}/{name}/{depth}/{seed}"] = augmix_image(
                    image, 3, depth, 3, 1.0, operations
                )
    return {key: pil_to_tensor(image) for key, image in results.items()}


if __name__ == "__main__":
    FILES.mkdir(exist_ok=True)
    write_files()
    write_other_formats()
    names = [path.name for path in FILES.iterdir() if not path.name.startswith("large")]
    results = {f"file/{name}": pil_to_tensor(as_seen(name)) for name in names}
    results |= (
        {"grey": pil_to_tensor(as_seen("rgb.png").convert("L"))} | transformed() | augmented()
    )
    save_file({key: x.contiguous() for key, x in results.items()}, GOLDEN / "images.safetensors")
