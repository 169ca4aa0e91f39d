# Finds the libraries that the project builds on. `tools/dev/setup` installs them.

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_package(Boost 1.81 CONFIG REQUIRED)  # Only the headers of JSON, Beast and Asio.
find_program(HVM_FLATC flatc REQUIRED)

# Only the toolkit's headers are needed to build: its libraries are loaded at run time.
option(HVM_CUDA "Build the GPU targets if the CUDA toolkit's headers are found" ON)
find_path(HVM_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
if(HVM_CUDA AND NOT HVM_CUDA_INCLUDE_DIR)
  message(STATUS "No CUDA toolkit headers found: building the cpu target alone")
  set(HVM_CUDA OFF)
endif()
set(HVM_CUBLAS_LT ${HVM_CUDA})
if(HVM_CUDA AND NOT EXISTS ${HVM_CUDA_INCLUDE_DIR}/cublasLt.h)
  message(STATUS "The CUDA toolkit has no cublasLt.h: building without cuBLASLt")
  set(HVM_CUBLAS_LT OFF)
endif()

if(HVM_BUILD_TESTS)
  find_package(GTest REQUIRED)
  find_package(benchmark REQUIRED)
endif()
