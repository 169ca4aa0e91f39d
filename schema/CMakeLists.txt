hvm_library(hvm_base
  SOURCES dtype.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format Threads::Threads)

hvm_library(hvm_json
  SOURCES base/boost_json.cc base/json.cc base/json_events.cc
  DEPS hvm_base Boost::headers)
# src.hpp must come before any other of its headers.
set_target_properties(hvm_json PROPERTIES UNITY_BUILD OFF)

set(generated ${PROJECT_BINARY_DIR}/generated/schema)
foreach(name hvm details)
  add_custom_command(OUTPUT ${generated}/${name}_generated.h
    COMMAND ${HVM_FLATC} --cpp -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.fbs
    DEPENDS ${name}.fbs VERBATIM)
endforeach()

hvm_library(hvm_schema
  SOURCES assembler.cc bytecode.cc container_reader.cc container_writer.cc cpu_features.cc
    disassembler.cc encoder_signature.cc language_model.cc manifest_codec.cc operands.cc program.cc
    verifier.cc
    ${generated}/hvm_generated.h
  DEPS hvm_base PkgConfig::zstd PkgConfig::xxhash)

hvm_library(hvm_details SOURCES details.cc ${generated}/details_generated.h DEPS hvm_base)
