cmake_minimum_required(VERSION 3.22)

find_program(HVM_CCACHE ccache)
if(HVM_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${HVM_CCACHE})
endif()
set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of a Release build")

project(hidet-vm VERSION 0.1.0 LANGUAGES C CXX)

option(HVM_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(HVM_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/tools/dev/cmake)
include(Dependencies)
include(Targets)
include(XGrammar)

if(HVM_BUILD_TESTS)
  enable_testing()
endif()

add_subdirectory(schema)
add_subdirectory(vm)
add_subdirectory(compiler)
add_subdirectory(tools)
if(HVM_BUILD_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(docs/examples)
endif()

include(Install)
if(PROJECT_IS_TOP_LEVEL)
  include(Package)
endif()
