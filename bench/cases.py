"""The shapes at which the reference models are checked, and the files that hold their answers."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

Shape = tuple[int, ...]  # The batch and, for text, the sequence length.

# Of the relative L2 error.
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2, "bf16": 5e-2}
RANGES = ("1:64:1", "1:512:128")  # Of the batch and of the sequence length.
LARGE_BATCH = 32
ZOO = "zoo-"  # Starts the name of a model of zoo.py, which has one shape.
TEXT_SHAPES = ((1, 1), (1, 128), (3, 77), (LARGE_BATCH, 512))
IMAGE_SHAPES = ((1,), (3,), (LARGE_BATCH,))


def label(shape: Shape) -> str:
    return "x".join(map(str, shape))


def parse_shape(text: str) -> Shape:
    return tuple(map(int, text.split("x")))


@dataclasses.dataclass(frozen=True)
class Model:
    """One of the models of export_models.py or zoo.py, with its files in `folder`."""

    folder: Path
    name: str

    @property
    def architecture(self) -> str:
        return self.name.removeprefix("full-").split("-")[0]

    @property
    def reads_text(self) -> bool:
        return self.architecture in ("bert", "minilm")

    @property
    def onnx(self) -> Path:
        return self.folder / f"{self.name}.onnx"

    @property
    def symbols_file(self) -> Path:
        """The names of the dynamic axes, one a line, in the order of a Shape."""
        return self.folder / f"{self.name}.symbols.txt"

    @property
    def half_error_file(self) -> Path:
        """For the zoo: PyTorch's own relative L2 error in f16."""
        return self.folder / f"{self.name}.half_error.txt"

    def symbols(self) -> list[str]:
        return self.symbols_file.read_text().splitlines()

    def dim_flags(self, sizes: Sequence[object]) -> list[str]:
        """For a size or a range of each dynamic axis."""
        pairs = zip(self.symbols(), sizes, strict=True)
        return [f"--dim={symbol}={size}" for symbol, size in pairs]

    def ranges(self) -> Sequence[str]:
        return RANGES[: len(self.symbols())]

    def shapes(self, quick: bool) -> list[Shape]:
        shapes = TEXT_SHAPES if self.reads_text else IMAGE_SHAPES
        return [shape for shape in shapes if not quick or shape[0] < LARGE_BATCH]

    def inputs(self, shape: Shape) -> Path:
        return self.folder / f"{self.name}.{label(shape)}.input.npz"

    def answers(self, shape: Shape) -> Path:
        return self.folder / f"{self.name}.{label(shape)}.expect.npz"
