add_library(vm_test_kernels MODULE cpu_kernels.cc)

hvm_test(vm_test
  SOURCES api_test.cc device_test.cc interpreter_test.cc programs.cc thread_pool_test.cc
  DEPS hvm_vm)
add_dependencies(vm_test vm_test_kernels)
