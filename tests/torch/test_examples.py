"""The examples, on small stand-ins for their data."""

import gzip
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def call(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return call


def bars(count):
    """Noisy 28 × 28 images with a bar whose height gives the label."""
    labels = (np.arange(count) % 10).astype(np.uint8)
    images = np.random.default_rng(0).integers(60, size=(count, 28, 28), dtype=np.uint8)
    images[np.arange(count), 2 * labels] = 255
    return images, labels


def test_arks_on_idx_files(run, tmp_path):
    images, labels = bars(30)
    for part in ("train", "t10k"):
        for name, header, values in (("images-idx3", 16, images), ("labels-idx1", 8, labels)):
            data = gzip.compress(bytes(header) + values.tobytes())
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(data)
    assert "ARKS: error under attack" in run("arks_images.py", "--fashion", ".", "--epochs", 2)
    assert (tmp_path / "arks_images.png").exists()


def test_arks_on_a_folder_of_pictures(run, tmp_path):
    for index, (image, label) in enumerate(zip(*bars(20), strict=True)):
        folder = tmp_path / "faces" / ("glasses" if label < 5 else "bare")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[:, index:]).save(folder / f"{index}.{'png' if index % 2 else 'JPG'}")
    (folder / "notes.txt").write_text("not a picture")
    output = run("arks_images.py", "--images", "faces", "--size", 8, 12, "--epochs", 2)
    assert "estimate" in output
    assert (tmp_path / "arks_images.png").exists()


@pytest.mark.filterwarnings("ignore:Under cross-validation")  # one row breaks the shortcut
def test_coloured_mnist(run, tmp_path):
    images, labels = bars(1400)
    np.savez(tmp_path / "mnist.npz", images=images, labels=labels)
    assert run("coloured_mnist.py", ".").count("worst group") == 7


@pytest.mark.filterwarnings("ignore:Under cross-validation")  # the backbone is random
def test_a_pretrained_backbone(run, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 28}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(tmp_path / "tiny")
    images, labels = bars(700)
    np.savez(tmp_path / "mnist.npz", images=images, labels=labels)
    assert run("pretrained_backbone.py", ".", "--backbone", "tiny").count("worst group") == 4


def test_sunglasses(run, tmp_path):
    images, labels = bars(24)
    columns = {"person": np.arange(24) // 2, "sunglasses": labels % 2}
    np.savez(tmp_path / "faces.npz", images=images, **columns)
    output = run("sunglasses.py", ".", "--steps", 2)
    for name in ("plain", "PGD", "WRM", "ARKS"):
        assert f"{name}: error under linf attacks" in output
    assert output.count("(estimate, for these rows)") == 4
    assert (tmp_path / "sunglasses.png").exists()
