hvm_library(hvm_cases
  SOURCES cases.cc expert_cases.cc oracle.cc paged_trial.cc quantized_cases.cc sample_trial.cc
    scan_trial.cc trial.cc
  DEPS hvm_pipeline hvm_vm)
set_source_files_properties(cases.cc PROPERTIES COMPILE_OPTIONS -O0)

# One test for each device, so that they run side by side.
add_executable(cases_test cases_test.cc)
target_compile_options(cases_test PRIVATE -O0)
target_link_libraries(cases_test PRIVATE hvm_cases GTest::gtest_main)

function(add_cases_test name suite)
  add_test(NAME ${name} COMMAND cases_test --gtest_filter=${suite}*)
  # They are long, so they start before the short tests, which then fill the last minutes.
  set_tests_properties(${name} PROPERTIES COST 50
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache;${ARGN}")
endfunction()

add_cases_test(cases_on_cpu Cpu)
if(HVM_CUDA)
  target_sources(cases_test PRIVATE candidates_test.cc cubins_test.cc gemm_test.cc)
  add_cases_test(cubins Cubins)
  add_cases_test(cases_on_gpu Gpu)
  set_tests_properties(cases_on_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED +\\] 0 tests")
  add_dependencies(cases_test fake_cuda)
  foreach(sm 80 90)
    add_cases_test(cases_on_fake_sm_${sm} Gpu
      HVM_FAKE_SM=${sm} LD_LIBRARY_PATH=$<TARGET_FILE_DIR:fake_cuda>:$ENV{LD_LIBRARY_PATH})
  endforeach()
endif()
