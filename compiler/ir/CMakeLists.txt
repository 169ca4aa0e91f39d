hvm_library(hvm_ir
  SOURCES
    block.cc
    constant.cc
    dim.cc
    dim_division.cc
    dim_proof.cc
    evaluate.cc
    expr.cc
    expr_call.cc
    expr_walk.cc
    graph.cc
    half.cc
    printer.cc
    rewrite.cc
    shape.cc
    validate.cc
  DEPS hvm_base)
