"""Opens the reports of real runs in Chromium, as wide as a laptop and as narrow as a phone.

Usage: in_browser.py STRETTO PRETRAINED, where PRETRAINED is what scripts/fetch-pretrained prints.
"""

import html
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MARKUP = "<img src=x onerror=document.title='ran'>"
CLASSES = [MARKUP, "a_very_long_name" * 6, "café & bar"]

# The report has no script, so a page around it does the measuring.
HARNESS = """<!doctype html><pre></pre><iframe src="{report}" width={width} height=800></iframe>
<script>onload = () => {{
  const page = frames[0].document, box = page.documentElement;
  const shown = selector => [...page.querySelectorAll(selector)].filter(e => e.clientWidth > 0);
  document.querySelector("pre").textContent = JSON.stringify({{
    overflow: box.scrollWidth - box.clientWidth,
    charts: shown("svg").length,
    images: shown("img").map(image => image.naturalWidth),
    requests: [...page.querySelectorAll("script, link, [src]:not([src^='data:'])")].length,
    title: page.title,
    text: page.body.innerText}});
}}</script>"""


def write_bitmap(path, pixel):
    """32 pixels square, with `pixel(x, y)` in all three channels."""
    pixels = bytes(pixel(x, y) for y in range(32) for x in range(32) for _ in range(3))
    fields = [54 + len(pixels), 0, 54, 40, 32, 32, 1 + (24 << 16), 0, 0, 0, 0, 0, 0]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"BM" + b"".join(field.to_bytes(4, "little") for field in fields) + pixels)


def write_data(folder):
    def noise(_x, _y):
        return random.randrange(256)

    random.seed(0)
    rows = []
    for i in range(60):
        write_bitmap(folder / f"photos/{CLASSES[i % 3]}/{i}.bmp", noise)
        write_bitmap(folder / f"streets/images/{i}.bmp", noise)
        write_bitmap(folder / f"streets/masks/{i}.bmp", lambda x, _y: x // 11)
        rows.append({"text": f"{i} {MARKUP} {'x' * 200}", "label": CLASSES[i % 3]})
    (folder / "streets/classes.txt").write_text("\n".join(CLASSES))
    (folder / "texts.json").write_text(json.dumps(rows))


def as_seen(report, width):
    harness = report.with_name("harness.html")
    harness.write_text(HARNESS.format(report=report.name, width=width))
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    page = run("chromium", *options, *offline, f"--user-data-dir={report.parent}/profile", harness)
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]))


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def check(report, words, has_images):
    for width in (1280, 360):
        seen = as_seen(report, width)
        assert seen["overflow"] <= 0, f"{report} is {seen['overflow']} pixels wider than {width}"
        assert seen["charts"] >= 3
        assert seen["requests"] == 0
        assert seen["title"] != "ran"
        assert bool(seen["images"]) == has_images
        assert all(seen["images"]), "an image does not decode"
        for word in [*CLASSES, "Confusion matrix", *words]:
            assert word in seen["text"], f"{report} does not show {word}"


def main():
    stretto, pretrained = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder)
        resnet = shutil.copytree(pretrained / "resnet18.a1_in1k", folder / "resnet")
        config = {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 224, 224]}}
        (resnet / "config.json").write_text(json.dumps(config))
        for model, data, words in [
            (resnet, "photos", ["most confident mistakes", "Recall"]),
            (resnet, "streets", ["true mask", "IoU"]),
            (pretrained / "bert-base-uncased", "texts.json", ["x" * 50]),
        ]:
            places = ["--datadir", folder / data, "--run-dir", folder / "runs" / data]
            run(stretto, "finetune", "-m", model, *places, "max_duration=3ba", "lr=1e-6")
            check(folder / "runs" / data / "report.html", words, has_images=model == resnet)
        run(stretto, "report", *sorted(folder.glob("runs/*")), "-o", folder / "all.html")
        check(folder / "all.html", ["differ"], has_images=True)
    print("The reports are sound in Chromium.")


if __name__ == "__main__":
    main()
