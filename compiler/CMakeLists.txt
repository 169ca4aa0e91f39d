add_subdirectory(ir)
add_subdirectory(ops)
hvm_library(hvm_mapped_file SOURCES frontend/mapped_file.cc DEPS hvm_ir hvm_schema)
add_subdirectory(frontend/hf)
add_subdirectory(frontend/onnx)
add_subdirectory(passes)
add_subdirectory(codegen)
add_subdirectory(kernels)
add_subdirectory(toolchain)
add_subdirectory(tune)
add_subdirectory(lower)

hvm_library(hvm_pipeline
  SOURCES pipeline.cc
  DEPS hvm_optimize hvm_kernels_cpu hvm_kernels_cuda hvm_lower hvm_tune)
target_compile_definitions(hvm_pipeline PRIVATE HVM_VERSION="${PROJECT_VERSION}")

add_subdirectory(api)
