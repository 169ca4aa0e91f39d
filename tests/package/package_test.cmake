# Does what a user would: installs the project, builds the examples against it with
# find_package(hvm), and runs them on a model that the installed compiler made.

set(work ${BUILD}/tests/package/work)
set(prefix ${work}/moved)
set(examples ${SOURCE}/docs/examples)
set(model ${work}/digits.hvm)
set(ENV{XDG_CACHE_HOME} ${work}/cache)

# Runs a command, which must succeed and print something that matches `pattern`.
function(expect pattern)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE result OUTPUT_VARIABLE output)
  if(NOT result EQUAL 0 OR NOT "${output}" MATCHES "${pattern}")
    message(FATAL_ERROR "`${ARGN}` gave ${result}, and should print ${pattern}:\n${output}")
  endif()
endfunction()

file(REMOVE_RECURSE ${work})
expect("hvm-config.cmake" ${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/installed)
file(RENAME ${work}/installed ${prefix})

file(GLOB_RECURSE libraries ${prefix}/libhvm*.so)
foreach(library ${libraries})
  expect("^([0-9a-f]+ T hvm_[a-z_]+\n)+$" ${NM} --dynamic --defined-only ${library})
endforeach()

expect("written to" ${CMAKE_COMMAND} -S ${examples} -B ${work}/examples -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${prefix})
expect("read_digits" ${CMAKE_COMMAND} --build ${work}/examples)

expect(".*" ${prefix}/bin/hidet-vm compile ${examples}/digits/digits.onnx --target cpu -o ${model})
expect("^Read on cpu: 3 1 4 2 8\n$"
  ${work}/examples/read_digits ${model} ${examples}/digits/images.npy)
expect("^input images.count, 16, 16.\noutput digit.count.\noutput confidence.count.\n$"
  ${work}/examples/describe_model ${model})

expect("graphs on: 64 runs, all equal" ${BUILD}/bin/concurrent_runs ${model} count=1 count=3)
expect("graph_same_buffers" ${BUILD}/bin/host_overhead ${model} count=1 --benchmark_filter=same)
