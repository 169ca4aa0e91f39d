if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/graph.cc)
hvm_library(hvm_ir
  SOURCES
    dim.cc
    dim_division.cc
    dim_proof.cc
    expr.cc
    expr_call.cc
    expr_walk.cc
    graph.cc
    shape.cc
  DEPS hvm_base)
endif()
