# tools/dev/fuzz builds these with libFuzzer. In any other build they replay their seeds.
set(seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds)

hvm_library(fuzz_target SOURCES target.cc mutator.cc onnx_tree.cc
  DEPS absl::strings hvm_json)
# From an archive, its loader would replace the VM's only in a target that names something else in it.
add_library(fuzz_stand_ins OBJECT stand_ins.cc)
target_link_libraries(fuzz_stand_ins PUBLIC hvm_schema)
add_executable(write_stand_ins write_stand_ins.cc)
target_link_libraries(write_stand_ins PRIVATE fuzz_stand_ins)
set(programs write_stand_ins)

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  set(engine -fsanitize=fuzzer)
  target_compile_options(fuzz_target PRIVATE -fno-sanitize=all)
else()
  hvm_library(fuzz_replay SOURCES replay.cc)
  set(engine fuzz_replay)
  target_compile_options(fuzz_target PRIVATE -O0)
endif()
target_compile_options(fuzz_stand_ins PUBLIC -O0)

function(hvm_fuzz_target name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_executable(fuzz_${name} ${name}.cc ${ARG_SOURCES})
  target_compile_options(fuzz_${name} PRIVATE -O0)
  # The readers come first, so that the linker keeps their instrumented copies of shared templates.
  target_link_libraries(fuzz_${name} PRIVATE ${ARG_DEPS} ${engine} fuzz_target)
  set(programs ${programs} fuzz_${name} PARENT_SCOPE)
  if(HVM_PYTHON)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds}/${name})
    set_tests_properties(fuzz_${name} PROPERTIES FIXTURES_REQUIRED fuzz_seeds)
  endif()
endfunction()

hvm_fuzz_target(hvm SOURCES hvm_file.cc DEPS fuzz_stand_ins hvm_vm hvm_details)
hvm_fuzz_target(onnx DEPS hvm_onnx)
hvm_fuzz_target(checkpoint DEPS hvm_hf)
hvm_fuzz_target(gguf DEPS hvm_hf)
hvm_fuzz_target(arrays DEPS hvm_arrays)
hvm_fuzz_target(tokenizer DEPS hvm_text)
hvm_fuzz_target(template DEPS hvm_text)
hvm_fuzz_target(chat DEPS hvm_hf hvm_vm)
hvm_fuzz_target(constraint DEPS hvm_constraint)
hvm_fuzz_target(http DEPS hvm_http)
hvm_fuzz_target(reply DEPS hvm_server hvm_vm)
hvm_fuzz_target(request DEPS fuzz_stand_ins hvm_server hvm_vm)
# bin/ is bundled for other machines, and these would be of no use there.
set_target_properties(${programs} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(HVM_PYTHON)
  add_test(NAME fuzz_seeds
    COMMAND ${HVM_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py ${seeds}
      --stand-ins=$<TARGET_FILE:write_stand_ins>
      --node-cases=${PROJECT_BINARY_DIR}/tests/compiler/frontend/onnx/node_cases)
  set(root ${PROJECT_SOURCE_DIR})
  set_tests_properties(fuzz_seeds PROPERTIES FIXTURES_SETUP fuzz_seeds FIXTURES_REQUIRED node_cases
    ENVIRONMENT PYTHONPATH=${root}:${root}/tests/tools:${root}/tests/vm/text)
endif()
