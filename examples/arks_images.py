"""Train a network plainly and with ARKS, attack both, and show what the adversary does.

python examples/arks_images.py                  # Debian's dataset-fashion-mnist
python examples/arks_images.py --images faces   # one sub-folder of pictures per class
"""

import argparse
import gzip
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import nn

from shiftproof.torch import ARKS, attack_curve, certify, suggest_bandwidth

FASHION = Path("/usr/share/datasets/fashion-mnist")
CLOTHES = ["T-shirt", "trousers", "pullover", "dress", "coat"]
CLOTHES += ["sandal", "shirt", "sneaker", "bag", "boot"]


def read_fashion(folder, part):
    """The "train" or "t10k" images, of shape (n, 1, 28, 28) in [0, 1], and their labels."""

    def read(name, header):
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header))

    return read("images-idx3", 16).reshape(-1, 1, 28, 28) / 255, read("labels-idx1", 8).long()


def read_pictures(folder, size):
    """Training and test parts, four to one, and the names of the classes."""
    suffixes = Image.registered_extensions()
    paths = sorted(path for path in folder.glob("*/*") if path.suffix.lower() in suffixes)
    names, labels = np.unique([path.parent.name for path in paths], return_inverse=True)
    if len(names) < 2 or len(paths) < 5:
        raise SystemExit(f"{folder} needs five pictures or more, in one sub-folder per class.")
    pixels = []
    for path in paths:
        with Image.open(path) as picture:
            pixels.append(np.asarray(ImageOps.fit(picture.convert("RGB"), size)))
    x, y = torch.tensor(np.stack(pixels)).permute(0, 3, 1, 2) / 255, torch.tensor(labels)
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    test, train = order[: len(y) // 5], order[len(y) // 5 :]
    return (x[train], y[train]), (x[test], y[test]), names.tolist()


def plain(model, x, y):
    return nn.functional.cross_entropy(model(x), y)


def train(criterion, x, y, *, seed, epochs=3, batch_size=256):
    """A network with one hidden layer. ``criterion(model, x, y)`` is the loss."""
    torch.manual_seed(seed)
    layers = nn.Linear(x[0].numel(), 128), nn.ELU(), nn.Linear(128, int(y.max()) + 1)
    model = nn.Sequential(nn.Flatten(), *layers).to(x.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, amsgrad=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(y)).split(batch_size):
            optimiser.zero_grad()
            criterion(model, x[rows], y[rows]).backward()
            optimiser.step()
    return model


def show_moves(figure, x, moved, titles):
    """Each image, its moved copy, and their difference at full contrast."""
    change = (moved - x) / (2 * (moved - x).abs().max()) + 0.5
    grid = figure.subplots(3, len(x), squeeze=False)
    for row, images, name in zip(
        grid, (x, moved, change), ("input", "moved", "change"), strict=True
    ):
        for ax, image in zip(row, images.cpu(), strict=True):
            ax.imshow(image.permute(1, 2, 0).numpy(), cmap="gray", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
        row[0].set_ylabel(name)
    for ax, title in zip(grid[0], titles, strict=True):
        ax.set_title(title, fontsize=10, parse_math=False)


def draw(x, moved, titles, curves):
    figure = plt.figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[2, 1])
    show_moves(left, x, moved, titles)
    ax = right.subplots()
    for name, curve in curves.items():
        curve.plot(ax, label=name)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fashion", type=Path, default=FASHION, help="Fashion-MNIST's folder")
    parser.add_argument("--images", type=Path, help="a folder with one sub-folder per class")
    parser.add_argument("--size", type=int, nargs=2, default=(48, 64), help="width and height")
    parser.add_argument("--bandwidth", type=float, help="by default it follows from --fear")
    parser.add_argument("--fear", type=float, default=0.05, help="the feared change of each pixel")
    parser.add_argument("--epochs", type=int, help="by default 3, or enough for 300 steps")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--output", default="arks_images.png")
    options = parser.parse_args()
    if options.images:
        training, test, names = read_pictures(options.images, tuple(options.size))
    elif options.fashion.is_dir():
        training, test = (read_fashion(options.fashion, part) for part in ("train", "t10k"))
        names = CLOTHES
    else:
        parser.error(
            f"{options.fashion} is missing. Install dataset-fashion-mnist, or use --images."
        )
    training = [part.to(options.device) for part in training]
    x, y = (part[:2000].to(options.device) for part in test)
    epochs = options.epochs or max(3, 300 // (1 + len(training[1]) // 256))

    source = train(plain, *training, seed=1, epochs=epochs)
    batch = (part[:256] for part in training)
    bandwidth = options.bandwidth or suggest_bandwidth(
        source, *batch, size=options.fear, bounds=(0, 1)
    )
    arks = ARKS(bandwidth, bounds=(0, 1))
    print(f"Training with {arks}\n")
    curves = {}
    for name, criterion in {"plain": plain, "ARKS": arks}.items():
        model = train(criterion, *training, seed=0, epochs=epochs)
        sizes = [0, 0.025, 0.05, 0.1, 0.2]
        curves[name] = attack_curve(model, x, y, sizes=sizes, source=source, bounds=(0, 1))
        certificate = certify(model, x, y, cost=0.1, bandwidth=bandwidth, bounds=(0, 1))
        print(f"{name}: error under attack\n{curves[name]}\n{certificate}\n")
    x, y = x[:7], y[:7]
    draw(x, arks.perturb(model, x, y), [names[label] for label in y], curves).savefig(
        options.output
    )
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
