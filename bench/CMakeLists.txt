hvm_library(hvm_sample_run SOURCES sample_run.cc DEPS hvm hvm_base)

add_executable(host_overhead host_overhead.cc)
target_link_libraries(host_overhead PRIVATE hvm_sample_run benchmark::benchmark)

add_executable(concurrent_runs concurrent_runs.cc)
target_link_libraries(concurrent_runs PRIVATE hvm_sample_run)

add_executable(bandwidth bandwidth.cc)
target_link_libraries(bandwidth PRIVATE hvm_sample_run hvm_pipeline benchmark::benchmark)

add_executable(check_batching check_batching.cc)
target_link_libraries(check_batching PRIVATE hvm Threads::Threads)
