pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET protobuf-lite)

hvm_library(hvm_onnx
  SOURCES
    call.cc
    exact_dim.cc
    import.cc
    model.cc
    operators.cc
    rows/activations.cc
    rows/control.cc
    rows/elementwise.cc
    rows/matrices.cc
    rows/normalization.cc
    rows/reductions.cc
    rows/shapes.cc
    rows/slices.cc
    rows/windows.cc
    scope.cc
    selectors.cc
    signature.cc
    tensors.cc
    wire.cc
  DEPS hvm_ops PkgConfig::protobuf)
