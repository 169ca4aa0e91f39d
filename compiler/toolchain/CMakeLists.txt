set(kernels ${PROJECT_SOURCE_DIR}/compiler/kernels)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${kernels}/*.cuh ${kernels}/*.hpp)
list(APPEND headers compiler/kernels/common/prelude.h)
list(JOIN headers "," header_list)
list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/)

set(embedded ${PROJECT_BINARY_DIR}/generated/compiler/kernel_headers.cc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DHEADERS=${header_list}
    -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_headers.cmake
  DEPENDS ${headers} embed_headers.cmake VERBATIM)

hvm_library(hvm_toolchain
  SOURCES build.cc cache_files.cc files.cc graph_dump.cc headers.cc host_compiler.cc
    kernel_cache.cc model_cache.cc process.cc targets.cc ${embedded}
  DEPS hvm_ir hvm_schema ${CMAKE_DL_LIBS})
if(HVM_CUDA)
  target_sources(hvm_toolchain PRIVATE nvrtc.cc)
  target_include_directories(hvm_toolchain SYSTEM PRIVATE ${HVM_CUDA_INCLUDE_DIR})
endif()
