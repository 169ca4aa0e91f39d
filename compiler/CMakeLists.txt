add_subdirectory(ir)
add_subdirectory(weights)
add_subdirectory(ops)
add_subdirectory(passes)
add_subdirectory(fusion)
add_subdirectory(codegen)
add_subdirectory(schedule)
add_subdirectory(toolchain)
add_subdirectory(lower)
add_subdirectory(tune)
add_subdirectory(frontend)

hvm_library(hvm_pipeline
  SOURCES pipeline.cc
  DEPS hvm_optimize hvm_schedule hvm_lower_steps hvm_tune)
target_compile_definitions(hvm_pipeline PRIVATE HVM_VERSION="${PROJECT_VERSION}")

add_subdirectory(api)
