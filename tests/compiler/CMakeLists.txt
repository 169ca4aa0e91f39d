hvm_test(toolchain_test SOURCES toolchain/toolchain_test.cc DEPS hvm_toolchain)
hvm_test(lower_test SOURCES lower/lower_test.cc lower/memory_plan_test.cc
  DEPS hvm_lower hvm_lower_trace)
hvm_test(pipeline_test SOURCES pipeline_test.cc ops/control_test.cc
  DEPS hvm_compiler hvm_pipeline)
hvm_library(hvm_reference SOURCES passes/reference.cc DEPS hvm_ir)
hvm_test(passes_test
  SOURCES
    ir/evaluate_test.cc
    ir/rewrite_test.cc
    ir/state_test.cc
    passes/algebra_test.cc
    passes/choose_formats_test.cc
    passes/optimize_test.cc
    passes/recognition_test.cc
  DEPS hvm_fusion hvm_optimize hvm_reference)
hvm_test(ir_test
  SOURCES ir/dim_test.cc ir/expr_test.cc ir/traits_test.cc schedule/index_width_test.cc
    schedule/gemv_test.cc schedule/heavy_operators_test.cc fusion/fuse_test.cc
  DEPS hvm_schedule hvm_ops)
if(HVM_CUDA)
  hvm_test(tune_test SOURCES tune/choices_test.cc tune/records_test.cc tune/search_test.cc
    tune/tune_test.cc DEPS hvm_pipeline fake_cuda)
  if(HVM_CUBLAS_LT)
    target_sources(tune_test PRIVATE tune/gemm_tuner_test.cc)
  endif()
  target_compile_definitions(tune_test PRIVATE HVM_FAKE_DRIVER="$<TARGET_FILE:fake_cuda>")
  set_target_properties(tune_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
hvm_test(quantize_test SOURCES weights/quantize_test.cc DEPS hvm_cases)
hvm_test(cpu_prelude_test SOURCES kernels/cpu/prelude_test.cc DEPS hvm_base)
hvm_test(random_graph_test
  SOURCES passes/random_graph.cc passes/random_graph_test.cc
  DEPS hvm hvm_pipeline hvm_reference)
add_subdirectory(frontend/onnx)
