"""The encoders and CNNs that compare_with_pytorch.py times, each at one shape and in one type."""

import dataclasses
from pathlib import Path

from bench import cases

SEQUENCE_LENGTH = 128


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    architecture: str  # As export_models.py names it.
    dtype: str
    batch: int = 1

    def model(self, folder: Path) -> cases.Model:
        return cases.Model(folder, f"full-{self.architecture}-script")

    @property
    def shape(self) -> cases.Shape:
        return (self.batch, SEQUENCE_LENGTH) if self.architecture == "bert" else (self.batch,)

    @property
    def peers(self) -> list[str]:
        """max-autotune takes minutes, so a CNN has the default mode with cuDNN's search instead."""
        spared = "default" if self.architecture in ("bert", "vit") else "max-autotune"
        return [peer for peer in PEERS if peer != spared]


WORKLOADS = {
    "bert-f16": Workload("BERT-base f16, 1 x 128", "bert", "f16"),
    "bert-tf32": Workload("BERT-base tf32, 1 x 128", "bert", "tf32"),
    "bert-f32": Workload("BERT-base f32, 1 x 128", "bert", "f32"),
    "bert-f16-32": Workload("BERT-base f16, 32 x 128", "bert", "f16", 32),
    "vit-f16": Workload("ViT-B/16 f16, batch 1", "vit", "f16"),
    "resnet18-tf32": Workload("ResNet-18 tf32, batch 1", "resnet18", "tf32"),
    "resnet18-f32": Workload("ResNet-18 f32, batch 1", "resnet18", "f32"),
    "resnet18-f16-1024": Workload("ResNet-18 f16, 1024 x 1024", "resnet18_1024", "f16"),
    "resnet50-f16": Workload("ResNet-50 f16, batch 1", "resnet50", "f16"),
    "resnet50-f16-32": Workload("ResNet-50 f16, batch 32", "resnet50", "f16", 32),
    "mobilenet-f16": Workload("MobileNetV2 f16, batch 1", "mobilenet_v2", "f16"),
}

# The ways of running PyTorch, and their columns' headings.
PEERS = {
    "eager": "Eager",
    "graph": "Eager in a graph",
    "reduce-overhead": "reduce-overhead",
    "default": "default in a graph",
    "max-autotune": "max-autotune in a graph",
}
