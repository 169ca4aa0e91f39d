# The oracles are Python libraries, so the tests are in Python and drive a small program.
add_executable(text_probe probe.cc)
target_compile_options(text_probe PRIVATE -O0)
target_link_libraries(text_probe PRIVATE hvm_hf hvm_vm Threads::Threads)
set_target_properties(text_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(HVM_PYTHON)
  set(pytest ${HVM_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR} --probe=$<TARGET_FILE:text_probe>)
  add_test(NAME text_test COMMAND ${pytest} -m "not hub")
  add_test(NAME text_hub_test COMMAND ${pytest} -m hub)
  set_tests_properties(text_hub_test PROPERTIES SKIP_RETURN_CODE 77)
endif()
