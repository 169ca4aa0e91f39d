"""The models that compare_with_pytorch.py times, each at one shape and in one type."""

import dataclasses
from pathlib import Path

from bench import cases

SEQUENCE_LENGTH = 128


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    architecture: str  # As export_models.py or zoo.py names it.
    dtype: str
    batch: int = 1
    in_zoo: bool = False

    def model(self, folder: Path) -> cases.Model:
        name = cases.ZOO + self.architecture if self.in_zoo else f"full-{self.architecture}-script"
        return cases.Model(folder, name)

    @property
    def shape(self) -> cases.Shape:
        has_length = self.architecture == "bert" and not self.in_zoo
        return (self.batch, SEQUENCE_LENGTH) if has_length else (self.batch,)

    @property
    def peers(self) -> list[str]:
        """max-autotune takes minutes, so a CNN has the default mode with cuDNN's search instead."""
        if self.in_zoo:
            return ZOO_PEERS
        spared = "default" if self.architecture in ("bert", "vit") else "max-autotune"
        return [peer for peer in PEERS if peer != spared]


def _zoo(title: str, architecture: str, batch: int = 1) -> Workload:
    return Workload(title, architecture, "f16", batch, in_zoo=True)


TUNED = {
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

ZOO = {
    "bert-1": _zoo("BERT-base, 1 x 128", "bert"),
    "hifigan-5s": _zoo("HiFi-GAN, 5 s", "hifigan"),
    "convnext-tiny-32": _zoo("ConvNeXt-T, batch 32", "convnext", 32),
    "efficientnet-b0-32": _zoo("EfficientNet-B0, batch 32", "efficientnet", 32),
    "resnext50-32": _zoo("ResNeXt-50, batch 32", "resnext", 32),
    "densenet121-8": _zoo("DenseNet-121, batch 8", "densenet", 8),
    "swin-tiny-8": _zoo("Swin-T, batch 8", "swin", 8),
    "deeplabv3-512": _zoo("DeepLabV3, 512 x 512", "deeplab"),
    "whisper-large-encoder-1": _zoo("Whisper-large's encoder, 30 s", "whisper"),
    "modernbert-8x512": _zoo("ModernBERT-base, 8 x 512", "modernbert", 8),
    "wav2vec2-10s": _zoo("wav2vec 2.0, 10 s", "wav2vec2"),
    "sd15-unet-2": _zoo("Stable Diffusion 1.5's U-Net, batch 2", "unet", 2),
    "r3d18-8": _zoo("R3D-18, 8 clips of 16 frames", "r3d", 8),
    "retinanet-800": _zoo("RetinaNet, 800 x 800", "retinanet"),
    "sequencer-8": _zoo("Sequencer2D-S (LSTMs), batch 8", "sequencer", 8),
    "swin2sr-128": _zoo("Swin2SR x4, 128 x 128", "swin2sr"),
    "segformer-b2-512": _zoo("SegFormer-B2, 512 x 512", "segformer"),
    "t5-encoder-8x512": _zoo("T5-base's encoder, 8 x 512", "t5", 8),
}

WORKLOADS = TUNED | ZOO
GROUPS = {"tuned": TUNED, "zoo": ZOO}

# The ways of running PyTorch, and their columns' headings.
PEERS = {
    "eager": "Eager",
    "graph": "Eager in a graph",
    "reduce-overhead": "reduce-overhead",
    "default": "default in a graph",
    "max-autotune": "max-autotune in a graph",
}
ZOO_PEERS = ["graph", "default"]
