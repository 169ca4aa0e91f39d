"""Trains digits.onnx, a small convolutional network that reads 16 x 16 pictures of digits.

The script draws its own pictures, from pen strokes that it bends, slants and shifts at random.
It also writes images.npy: five more pictures, which training never saw.
"""

import itertools
from pathlib import Path

import numpy as np
import torch
from torch import nn

SIDE = 16
STEPS = 1500
BATCH = 64
SHOWN = (3, 1, 4, 2, 8)

# Each digit is one stroke through points "xy" of a grid, with x in 0..4 and y in 0..8, downwards.
STROKES = (
    "20 01 04 07 28 47 44 41 20",
    "12 20 28",
    "01 20 41 43 08 48",
    "01 20 41 43 24 45 47 28 07",
    "38 30 05 45",
    "40 00 04 23 45 47 28 07",
    "30 12 05 07 28 47 45 24 05",
    "00 40 18",
    "24 02 10 30 42 24 06 18 38 46 24",
    "43 24 03 01 20 41 43 36 18",
)


def draw(digit: int) -> torch.Tensor:
    """One picture: u8[SIDE, SIDE], with ink at 255."""
    points = torch.tensor([[int(xy[0]) - 2.0, int(xy[1]) - 4.0] for xy in STROKES[digit].split()])
    points += 0.2 * torch.randn_like(points)
    warp = torch.diag(torch.tensor([2.0, 1.4])) + 0.15 * torch.randn(2, 2)
    points = points @ warp + (SIDE - 1) / 2 + 0.6 * torch.randn(2)
    pixels = torch.cartesian_prod(*[torch.arange(float(SIDE))] * 2).flip(1)[:, None]
    start, step = points[:-1], points[1:] - points[:-1]
    along = (((pixels - start) * step).sum(-1) / step.square().sum(-1)).clamp(0, 1)
    distance = (pixels - start - along[..., None] * step).norm(dim=-1).amin(1)
    ink = (1.1 + 0.5 * torch.rand(()) - distance).clamp(0, 1)
    return (255 * ink).to(torch.uint8).view(SIDE, SIDE)


def examples(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    digits = torch.randint(10, (count,))
    return torch.stack([draw(digit) for digit in digits.tolist()]), digits


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = [
            nn.Sequential(nn.Conv2d(narrow, wide, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
            for narrow, wide in itertools.pairwise((1, 16, 32))
        ]
        self.layers = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(32 * (SIDE // 4) ** 2, 10))

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images.unsqueeze(1).float() / 255)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        confidence, digit = self.logits(images).softmax(1).max(1)
        return digit, confidence


def train() -> Reader:
    reader = Reader()
    optimizer = torch.optim.Adam(reader.parameters(), lr=2e-3)
    images, digits = examples(10_000)
    for batch in torch.randint(len(digits), (STEPS, BATCH)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(reader.logits(images[batch]), digits[batch]).backward()
        optimizer.step()
    return reader


def main() -> None:
    torch.manual_seed(0)
    reader = train().eval()
    images, digits = examples(2000)
    print(f"Right on {(reader(images)[0] == digits).float().mean():.1%} of new pictures")

    folder = Path(__file__).parent
    shown = torch.stack([draw(digit) for digit in SHOWN])
    np.save(folder / "images.npy", shown.numpy())
    torch.onnx.export(
        reader,
        (shown,),
        folder / "digits.onnx",
        input_names=["images"],
        output_names=["digit", "confidence"],
        dynamic_axes={name: {0: "count"} for name in ("images", "digit", "confidence")},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
