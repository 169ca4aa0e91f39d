add_subdirectory(text)

add_library(vm_test_kernels MODULE cpu_kernels.cc)

# The GPU's kernels are compiled when the tests run, for whichever GPU is there.
file(READ kernels.h kernels)
string(REPLACE "#pragma once" "" kernels "${kernels}")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tests/vm/kernels_text.h
  CONTENT "inline constexpr const char* kKernelsText = R\"text(@kernels@)text\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.h)

hvm_library(vm_test_programs SOURCES gpu_platform.cc programs.cc
  DEPS hvm_vm hvm_toolchain GTest::gtest)
target_compile_options(vm_test_programs PRIVATE -O0)
add_dependencies(vm_test_programs vm_test_kernels)

hvm_test(vm_test
  SOURCES api_test.cc device_test.cc host_limits_test.cc interpreter_test.cc
    llm/device_runner_test.cc thread_pool_test.cc
  DEPS vm_test_programs)

hvm_test(generator_test
  SOURCES llm/constraint_test.cc llm/generator_test.cc llm/scheduler_test.cc llm/starvation.cc
  DEPS hvm_vm)

if(HVM_CUDA)
  set(cache XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache)
  set(fake LD_LIBRARY_PATH=$<TARGET_FILE_DIR:fake_cuda>:$ENV{LD_LIBRARY_PATH})
  target_sources(vm_test PRIVATE host_capture_test.cc)
  target_include_directories(vm_test SYSTEM PRIVATE ${HVM_CUDA_INCLUDE_DIR})
  add_dependencies(vm_test fake_cuda)
  add_test(NAME vm_test_on_fake COMMAND vm_test --gtest_filter=*Gpu*)
  set_tests_properties(vm_test_on_fake PROPERTIES
    ENVIRONMENT "${cache};${fake}" FAIL_REGULAR_EXPRESSION "SKIPPED")

  # It links the fake driver, so it stays out of bin/, which is bundled for real GPUs.
  hvm_test(vm_cuda_test SOURCES cuda_test.cc fault_test.cc DEPS vm_test_programs fake_cuda GTest::gmock)
  target_compile_definitions(vm_cuda_test PRIVATE HVM_CUBLAS_LT=$<BOOL:${HVM_CUBLAS_LT}>)
  set_target_properties(vm_cuda_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  set_tests_properties(vm_cuda_test PROPERTIES ENVIRONMENT "${cache};HVM_FAKE_SM=90;${fake}")
  if(HVM_CUBLAS_LT)
    target_sources(vm_cuda_test PRIVATE gemm_test.cc)
    target_compile_definitions(vm_cuda_test PRIVATE HVM_FAKE_DRIVER="$<TARGET_FILE:fake_cuda>")
  endif()
endif()
