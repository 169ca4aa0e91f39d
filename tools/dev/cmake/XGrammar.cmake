# Builds XGrammar, the engine of constrained decoding. No distribution packages its C++ library, and
# its wheel holds only the Python binding, so pip fetches its source package.

set(xgrammar_version 0.2.9)
set(xgrammar_sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
set(xgrammar_folder ${PROJECT_BINARY_DIR}/generated/xgrammar-${xgrammar_version})
set(HVM_XGRAMMAR_ARCHIVE "" CACHE FILEPATH
  "XGrammar's source package, xgrammar-${xgrammar_version}.tar.gz. If empty, pip downloads it")

if(NOT EXISTS ${xgrammar_folder}/unpacked)
  set(archive ${HVM_XGRAMMAR_ARCHIVE})
  if(NOT archive)
    # Not `python3 -m pip`: an active environment, such as uv's, may have no pip of its own.
    find_program(xgrammar_pip NAMES pip3 pip NO_CACHE)
    message(STATUS "Downloading XGrammar ${xgrammar_version} with pip")
    file(WRITE ${xgrammar_folder}.txt "xgrammar==${xgrammar_version} --hash=sha256:${xgrammar_sha256}")
    execute_process(RESULT_VARIABLE failed COMMAND ${xgrammar_pip} download --quiet
      --disable-pip-version-check --no-deps --no-binary xgrammar
      --requirement ${xgrammar_folder}.txt --dest ${PROJECT_BINARY_DIR}/generated)
    if(failed)
      message(FATAL_ERROR "pip could not download XGrammar ${xgrammar_version}. Install pip, or "
        "set HVM_XGRAMMAR_ARCHIVE to a copy of xgrammar-${xgrammar_version}.tar.gz from PyPI.")
    endif()
    set(archive ${xgrammar_folder}.tar.gz)
  endif()
  file(SHA256 ${archive} found)
  if(NOT found STREQUAL xgrammar_sha256)
    message(FATAL_ERROR "${archive} is not XGrammar ${xgrammar_version}: its SHA-256 is ${found}")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${PROJECT_BINARY_DIR}/generated)
  file(TOUCH ${xgrammar_folder}/unpacked)
endif()

# tools/dev/licences puts this in the packages. DLPack's header is under the Apache licence too.
file(READ ${xgrammar_folder}/NOTICE notice)
file(READ ${xgrammar_folder}/LICENSE licence)
file(READ ${xgrammar_folder}/3rdparty/picojson/picojson.h picojson LIMIT 4096)
string(REGEX REPLACE "#pragma once.*" "" picojson "${picojson}")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/licences/xgrammar @ONLY
  CONTENT "@notice@\n@licence@\nIt holds DLPack, under the same licence, and PicoJSON:\n\n@picojson@")

# Its own CMakeLists.txt would set global flags and install itself.
file(GLOB sources ${xgrammar_folder}/cpp/*.cc ${xgrammar_folder}/cpp/converter_ext/*.cc
  ${xgrammar_folder}/cpp/support/*.cc)
add_library(hvm_xgrammar STATIC ${sources})
target_include_directories(hvm_xgrammar SYSTEM PUBLIC ${xgrammar_folder}/include
  ${xgrammar_folder}/3rdparty/dlpack/include ${xgrammar_folder}/3rdparty/picojson)
target_include_directories(hvm_xgrammar SYSTEM INTERFACE ${xgrammar_folder}/cpp)
# With XGRAMMAR_LOG_CUSTOMIZE it prints nothing: vm/llm/constraint/engine.cc takes its messages.
target_compile_definitions(hvm_xgrammar PUBLIC XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0
  XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
# A sanitised build checks its memory accesses alone: the other checks are slow to compile.
target_compile_options(hvm_xgrammar PRIVATE -w -ffunction-sections -fdata-sections
  -fno-sanitize=undefined,float-cast-overflow)

# Its headers take longer to compile than most of its files, so it is always two units.
set_target_properties(hvm_xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF
  UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP matcher)
list(FILTER sources INCLUDE REGEX "(_converter|converter_ext/[^/]*|structural_tag)[.]cc$")
list(FILTER sources EXCLUDE REGEX "minimax_m3[.]cc$")  # A name in it clashes with one of theirs.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP converters)
