# libhvm_compiler.so. The errors that it returns are read and freed through libhvm.
add_library(hvm_compiler SHARED cached_compile.cc compiler_api.cc fingerprints.cc source_model.cc)
add_library(hvm::compiler ALIAS hvm_compiler)
target_link_libraries(hvm_compiler PUBLIC hvm PRIVATE hvm_hf hvm_onnx hvm_pipeline)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hvm_compiler PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
# The build ID is a part of each cached model's key.
target_link_options(hvm_compiler PRIVATE LINKER:--version-script=${exports},--build-id=sha1)
