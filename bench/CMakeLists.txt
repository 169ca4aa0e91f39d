hvm_library(hvm_sample_run SOURCES sample_run.cc DEPS hvm hvm_base)

add_executable(host_overhead speed/host_overhead.cc)
target_link_libraries(host_overhead PRIVATE hvm_sample_run benchmark::benchmark)

add_executable(concurrent_runs accuracy/concurrent_runs.cc)
target_link_libraries(concurrent_runs PRIVATE hvm_sample_run)

add_executable(bandwidth speed/bandwidth.cc)
target_link_libraries(bandwidth PRIVATE hvm_sample_run hvm_pipeline benchmark::benchmark)

add_executable(tokenize_file speed/tokenize_file.cc)
target_link_libraries(tokenize_file PRIVATE hvm_text)

add_executable(check_batching accuracy/check_batching.cc)
target_link_libraries(check_batching PRIVATE hvm Threads::Threads)

# It plays a host program that uses the CUDA runtime, which nothing else here links.
if(HVM_CUDA)
  find_library(HVM_CUDA_RUNTIME cudart_static HINTS ${HVM_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
endif()
if(HVM_CUDA AND HVM_CUDA_RUNTIME)
  add_executable(shared_gpu accuracy/shared_gpu.cc)
  target_include_directories(shared_gpu SYSTEM PRIVATE ${HVM_CUDA_INCLUDE_DIR})
  target_link_libraries(shared_gpu PRIVATE
    hvm_sample_run ${HVM_CUDA_RUNTIME} Threads::Threads ${CMAKE_DL_LIBS})
endif()
