"""Models of many kinds at their real sizes, with random weights. Each has one shape and one output.

They stand for the models that users bring, so nothing is tuned for them.
"""

from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench import random_weights

Example = tuple[nn.Module, tuple[Tensor, ...]]
Recipe = Callable[[int], Example]  # Given the batch.


class _FirstOutput(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> Tensor:
        result = self.model(*inputs)
        return result if isinstance(result, Tensor) else next(iter(result.values()))


class _DenseDetector(nn.Module):
    """Each anchor's scores and box, before non-maximum suppression."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(list(self.head(list(self.backbone(images).values())).values()), -1)


class _OnInputsDevice(nn.Module):
    """For a model that makes its masks on the host, which a CUDA graph cannot capture."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> object:
        with torch.device(x.device):
            return self.model(x)


def _on_noise(make: Callable[[], nn.Module], *shape: int) -> Recipe:
    return lambda batch: (make(), (torch.randn(batch, *shape),))


def _on_tokens(make: Callable[[], nn.Module], length: int) -> Recipe:
    return lambda batch: (make(), (torch.randint(1000, 20000, (batch, length)),))


def _timm(name: str) -> Recipe:
    return _on_noise(lambda: timm.create_model(name), 3, 224, 224)


def _transformer(name: str, **settings: Any) -> nn.Module:
    kind = getattr(transformers, name)
    return kind(kind.config_class(**settings))


def _hifigan() -> nn.Module:
    return _transformer(
        "SpeechT5HifiGan", upsample_rates=[8, 8, 2, 2], upsample_kernel_sizes=[16, 16, 4, 4]
    )


def _deeplab() -> nn.Module:
    return torchvision.models.segmentation.deeplabv3_resnet50(weights_backbone=None)


def _whisper_encoder() -> nn.Module:
    sizes = {"d_model": 1280, "num_mel_bins": 128, "encoder_layers": 32, "encoder_ffn_dim": 5120}
    heads = {"encoder_attention_heads": 20, "decoder_attention_heads": 20}
    return _transformer("WhisperModel", decoder_layers=1, **sizes, **heads).encoder


def _unet(batch: int) -> Example:
    import diffusers  # No other row needs it.

    inputs = torch.randn(batch, 4, 64, 64), torch.full((batch,), 500.0), torch.randn(batch, 77, 768)
    return diffusers.UNet2DConditionModel(cross_attention_dim=768), inputs


def _retinanet() -> nn.Module:
    return _DenseDetector(
        torchvision.models.detection.retinanet_resnet50_fpn_v2(weights_backbone=None)
    )


def _swin2sr() -> nn.Module:
    sizes = {"embed_dim": 60, "depths": [6] * 4, "num_heads": [6] * 4, "upscale": 4}
    return _OnInputsDevice(_transformer("Swin2SRForImageSuperResolution", **sizes))


def _segformer() -> nn.Module:
    sizes = {"hidden_sizes": [64, 128, 320, 512], "depths": [3, 4, 6, 3], "num_labels": 150}
    return _transformer("SegformerForSemanticSegmentation", decoder_hidden_size=768, **sizes)


def _t5_encoder() -> nn.Module:
    return _transformer("T5EncoderModel", d_model=768, d_ff=3072, num_layers=12, num_heads=12)


RECIPES: dict[str, Recipe] = {
    "bert": _on_tokens(lambda: _transformer("BertModel"), 128),
    "hifigan": _on_noise(_hifigan, 400, 80),
    "convnext": _timm("convnext_tiny"),
    "efficientnet": _timm("efficientnet_b0"),
    "resnext": _timm("resnext50_32x4d"),
    "densenet": _timm("densenet121"),
    "swin": _timm("swin_tiny_patch4_window7_224"),
    "deeplab": _on_noise(_deeplab, 3, 512, 512),
    "whisper": _on_noise(_whisper_encoder, 128, 3000),
    "modernbert": _on_tokens(lambda: _transformer("ModernBertModel"), 512),
    "wav2vec2": _on_noise(lambda: _transformer("Wav2Vec2Model"), 160000),
    "unet": _unet,
    "r3d": _on_noise(torchvision.models.video.r3d_18, 3, 16, 112, 112),
    "retinanet": _on_noise(_retinanet, 3, 800, 800),
    "sequencer": _timm("sequencer2d_s"),
    "swin2sr": _on_noise(_swin2sr, 3, 128, 128),
    "segformer": _on_noise(_segformer, 3, 512, 512),
    "t5": _on_tokens(_t5_encoder, 512),
}


def build(name: str, batch: int, device: str) -> Example:
    """In f32. Each call gives the same weights and inputs."""
    torch.manual_seed(1)
    with torch.device(device):
        model, inputs = RECIPES[name](batch)
    model = _FirstOutput(model).to(device)
    random_weights.stir(model, inputs)
    return model, inputs


def in_half(model: nn.Module, inputs: tuple[Tensor, ...]) -> Example:
    """As PyTorch runs it fastest: images and volumes are channels-last. The model is changed."""
    first, *others = (each.half() if each.is_floating_point() else each for each in inputs)
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(first.dim()):
        model.to(memory_format=layout)
        first = first.to(memory_format=layout)
    return model.half(), (first, *others)
