"""The main job runs without the extras, and a command that needs one names it."""

import subprocess
import sys

import pytest

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from viewcast.cli import main
main(sys.argv[2:])
"""
EXTRAS = (
    "torch accelerate safetensors onnx transformers fastapi uvicorn distributed scipy pandas upath"
)


def run(folder, *arguments, without=EXTRAS):
    command = [sys.executable, "-c", WITHOUT, without, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def test_the_demo_says_that_it_is_generated(tmp_path):
    result = run(tmp_path, "demo")
    assert result.returncode == 0, result.stderr
    assert "generated" in result.stdout
    assert "fewer bits than an ordinary encode" in result.stdout
    for report in ("report.html", "savings.html"):
        assert "are generated" in (tmp_path / "viewcast-demo" / report).read_text()


def test_help_loads_no_heavy_library(tmp_path):
    result = run(
        tmp_path, "--help", without=f"{EXTRAS} numpy polars pydantic onnxruntime matplotlib"
    )
    assert "evaluate" in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("train crowd a.csv -o run", "train"),
        ("analyze a.mp4 --saliency vit -o maps", "media"),
        ("serve", "serve"),
        ("encode s3://bucket/a.mp4 -o out", "storage"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, arguments, extra):
    result = run(tmp_path, *arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"viewcast[{extra}]" in result.stderr
