"""Every name of PyTorch's that is no public interface. Any release may move or drop one."""

import operator
import pkgutil
from typing import Any

import onnxscript  # noqa: F401 (the exporter imports it, and its lack is not PyTorch's fault)
import torch

from hidet_vm._errors import Error

_TESTED = "2.11 and 2.16"


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise Error(
            f"PyTorch {torch.__version__} has no {name.replace(':', '.')}, which hidet_vm needs; "
            f"it is tested with PyTorch {_TESTED}, so install one of those or a newer hidet-vm",
            "unsupported",
        ) from error


# Operators and tensors.
OpOverload = _find("torch._ops:OpOverload")
HigherOrderOperator = _find("torch._ops:HigherOrderOperator")
SIZE_ASSERTION = _find("torch:ops.aten._assert_scalar.default")
METADATA_ASSERTION = _find("torch:ops.aten._assert_tensor_metadata.default")
BILINEAR_ANTIALIASED = _find("torch:ops.aten._upsample_bilinear2d_aa")
BICUBIC_ANTIALIASED = _find("torch:ops.aten._upsample_bicubic2d_aa")
TRAINING_BATCH_NORM = _find("torch:ops.aten._native_batch_norm_legit_functional.default")
reference_decompositions = _find("torch._decomp:decomposition_table")
pytree = _find("torch.utils._pytree")
contiguous_strides = _find("torch._prims_common:make_contiguous_strides_for")
version = operator.attrgetter(_find("torch:Tensor._version").__name__)
_find("torch:ops.aten.einsum.default._op_dk")
_COMPOSITE = _find("torch._C:DispatchKey.CompositeImplicitAutograd")

# Inductor's allocator, which skips the dispatcher and so serves only the current GPU.
empty_on_current_gpu = _find("torch._C:_dynamo.guards._empty_strided_cuda")
current_raw_stream: Any = torch.version.cuda and _find("torch._C:_cuda_getCurrentRawStream")

# Dynamo and AOTAutograd.
dynamo_config = _find("torch._dynamo.config")
OptimizedModule = _find("torch._dynamo:OptimizedModule")
DynamoException = _find("torch._dynamo.exc:TorchDynamoException")
RestartWithConstants = _find("torch._dynamo.exc:TensorifyScalarRestartAnalysis")
TensorifyState = _find("torch._dynamo.symbolic_convert:TensorifyState")
TracingContext = _find("torch._guards:TracingContext")
aot_autograd = _find("torch._dynamo.backends.common:aot_autograd")
make_boxed_func = _find("torch._functorch.aot_autograd:make_boxed_func")
is_any_autocast_enabled = _find("torch._C:_is_any_autocast_enabled")
_find("torch._dynamo.config:assume_static_by_default")
_find("torch._dynamo.config:skip_tensor_guards_with_matching_dict_tags")

# Composite operators, which tracing takes apart unless it is told not to.
is_preservable_composite = _find("torch._export.utils:_is_preservable_cia_op")
preserve_composite = _find("torch._export.utils:_special_op_to_preserve_cia")
override_composites = _find("torch.export.exported_program:_override_composite_implicit_decomp")

# The stages of torch.onnx.export.
_EXPORTER = "torch.onnx._internal.exporter"
OnnxRegistry = _find(f"{_EXPORTER}._registration:ONNXRegistry")
translated_overloads = _find(f"{_EXPORTER}._decomp:get_onnx_implemented_overloads")
decomposition_table = _find(f"{_EXPORTER}._decomp:create_onnx_friendly_decomposition_table")
insert_type_promotions = _find(f"{_EXPORTER}._fx_passes:insert_type_promotion_nodes")
remove_assertions = _find(f"{_EXPORTER}._fx_passes:remove_assertion_nodes")
translate_fx_graph = _find(f"{_EXPORTER}._core:_translate_fx_graph")
add_opset_imports = _find(f"{_EXPORTER}._ir_passes:add_opset_imports")


def schema(target: Any) -> Any:
    """None for what is no operator."""
    return target._schema if isinstance(target, OpOverload) else None


def display_name(target: Any) -> str:
    return str(getattr(target, "_name", target))


def overload_of(custom_op: Any) -> Any:
    """For what `torch.library.custom_op` returns; None for anything else."""
    return getattr(custom_op, "_opoverload", None)


def uncompiled(module: Any) -> Any:
    return module._orig_mod if isinstance(module, OptimizedModule) else module


def decompose(composite: Any, *arguments: Any, **keywords: Any) -> Any:
    """Runs PyTorch's definition of an operator in terms of others."""
    return composite._op_dk(_COMPOSITE, *arguments, **keywords)
