hvm_library(hvm_lower
  SOURCES cost.cc describe.cc dim_emitter.cc emit_control.cc emit_graph.cc emit_kernels.cc lower.cc
    memory_plan.cc segments.cc signature.cc stacking.cc tables.cc
  DEPS hvm_details hvm_fusion hvm_schema hvm_toolchain)

hvm_library(hvm_lower_trace SOURCES trace.cc DEPS hvm_schema)
hvm_library(hvm_lower_steps SOURCES steps.cc DEPS hvm_lower hvm_schedule)
