add_subdirectory(cpu)
add_subdirectory(cuda)

hvm_library(hvm_schedule SOURCES dispatch.cc DEPS hvm_optimize hvm_schedule_cpu hvm_schedule_cuda)
