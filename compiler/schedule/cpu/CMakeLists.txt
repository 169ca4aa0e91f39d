hvm_library(hvm_schedule_cpu
  SOURCES
    attention.cc
    columns.cc
    custom.cc
    decoder.cc
    depthwise.cc
    elementwise.cc
    matmul.cc
    order.cc
    problem.cc
    quantized_weight.cc
    recurrent_layers.cc
    routing.cc
    rows.cc
  DEPS hvm_codegen)
