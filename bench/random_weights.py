"""Random weights under which faults show and correct fp16 code still passes.

Default initialisation hides faults: a BERT that skips its biases, or a ResNet that skips its batch
norms, stays within 1e-2 of the right answer.
"""

import torch

ATTENTION_GAIN = 2.5
QUERY_AND_KEY_NAMES = ("query", "key", "q_proj", "k_proj")


@torch.no_grad()
def sharpen_transformer(model: torch.nn.Module, attention_gain: float = ATTENTION_GAIN) -> None:
    """Gives the biases and norm gains weight, and moves attention far from uniform."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.05)
        elif "norm" in name.lower():
            parameter.uniform_(0.7, 1.3)
        elif any(part in name for part in QUERY_AND_KEY_NAMES):
            parameter.mul_(attention_gain)
    model.eval()


@torch.no_grad()
def calibrate_resnet(model: torch.nn.Module, images: torch.Tensor, bias: float = 0.0) -> None:
    """Randomises the batch norms and takes their statistics from one batch of images.

    A network with no residual path round most of its layers needs a `bias` of 1, or it is chaotic.
    """
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            # Damping each block's last norm keeps the residual stream within fp16's range.
            gain = 0.2 if name.endswith("bn3") else 1.0
            module.momentum = 1.0
            module.weight.uniform_(0.5 * gain, 1.5 * gain)
            module.bias.normal_(bias, 0.2)
    model.train()(images)
    model.eval()


@torch.no_grad()
def stir(model: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
    """For any model: gives biases, gains and layer scales weight, and calibrates batch norms."""
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.05)
        elif parameter.dim() == 1:
            parameter.uniform_(*((0.7, 1.3) if parameter.mean() > 0.5 else (0.1, 0.3)))
        elif not parameter.any():  # A head that starts at zero would hide all that comes before it.
            parameter.normal_(0, 0.02)
    norms = [each for each in model.eval().modules() if hasattr(each, "num_batches_tracked")]
    for norm in norms:
        norm.train().momentum = 1.0
        norm.bias.add_(0.5)
    if norms:
        model(*(torch.cat([each, torch.randn_like(each)]) for each in inputs))
    model.eval()
