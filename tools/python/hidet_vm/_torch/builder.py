"""Builds a part's graph into a program, with a given set of weights."""

import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from torch.fx import GraphModule

from hidet_vm import _compile
from hidet_vm._model import Model
from hidet_vm._torch import nodes, onnx_file, partition, translation
from hidet_vm._torch.program import Program


@dataclasses.dataclass(frozen=True)
class Options:
    dtype: _compile.DType | None = None
    quantize: _compile.Quantization | None = None
    search_space: int = 0
    tuning: _compile.Path | None = None
    save_dir: _compile.Path | None = None
    freeze: bool = False


class Builder:
    def __init__(self, module: GraphModule, device: torch.device, options: Options) -> None:
        self._module = module
        self._device = device
        self._options = options
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._results = [nodes.value(node) for node in module.graph.output_node().args[0]]
        self._outputs = [f"output_{index}" for index in range(len(self._results))]
        wanted = [node.meta.get(partition.NAME, node.name) for node in self._placeholders]
        self._inputs = translation.distinct(wanted, self._outputs)

    def build(self, weights: Mapping[int, torch.Tensor], saved: Path | None) -> Program:
        """`weights` are by placeholder; the others are inputs. The file stays only if `saved`."""
        values = [nodes.value(node) for node in self._placeholders]
        on_gpu = self._device.type == "cuda"
        with tempfile.TemporaryDirectory(prefix="hidet_vm_") as folder:
            file = saved or Path(folder, "model.hvm")
            onnx_file.compile_model(
                self._model,
                {self._inputs[index]: weight for index, weight in weights.items()},
                file,
                target=_compile.gpu_target(self._device.index) if on_gpu else "cpu",
                dims=onnx_file.dim_ranges(each for each in values if torch.is_tensor(each)),
                dtype=self._options.dtype,
                quantize=self._options.quantize,
                search_space=self._options.search_space,
                tuning=self._options.tuning,
            )
            model = Model(file, device=str(self._device), threads=torch.get_num_threads())
        onnx_file.check_outputs(model.outputs, self._results)
        return Program(model, may_overflow=self._options.dtype == "f16")

    def claim_file(self) -> Path | None:
        """A new, empty file in `save_dir`, if there is one."""
        if self._options.save_dir is None:
            return None
        for number in itertools.count():
            file = Path(self._options.save_dir, f"graph_{number}.hvm")
            try:
                file.touch(exist_ok=False)
            except FileExistsError:
                continue
            return file
        raise AssertionError

    @functools.cached_property
    def _model(self) -> onnx.ModelProto:
        """With the weights as inputs, so that it serves for any."""
        graph = torch.fx.Graph()
        graph.output(graph.graph_copy(self._module.graph, {}))
        return translation.translate(GraphModule({}, graph), self._inputs, self._outputs)
