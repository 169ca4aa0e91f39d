hvm_library(hvm_weights
  SOURCES blocked.cc channels.cc format.cc grid_search.cc panels.cc quantize.cc rows.cc stack.cc
  DEPS hvm_ir)
# Or a machine with fused multiply-adds would quantise to other bytes.
set_source_files_properties(grid_search.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
