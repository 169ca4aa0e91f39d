hvm_test(reply_parser_test SOURCES reply_parser_test.cc DEPS hvm_server hvm)
hvm_test(work_queue_test SOURCES work_queue_test.cc DEPS ${CMAKE_DL_LIBS})

if(HVM_CUDA)
  add_library(failing_gpu MODULE failing_gpu.cc)
  target_link_libraries(failing_gpu PRIVATE fake_cuda)
  set_target_properties(failing_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(failing_gpu --failing-gpu=$<TARGET_FILE:failing_gpu>)
endif()

# The server is tested from outside, with the clients that people use.
if(HVM_PYTHON)
  add_test(NAME server_test
    COMMAND ${HVM_PYTHON} -m pytest ${CMAKE_CURRENT_SOURCE_DIR} --program=$<TARGET_FILE:hidet-vm>
      ${failing_gpu} $<$<BOOL:${HVM_TORCH_PYTHON}>:--torch-python=${HVM_TORCH_PYTHON}>
    COMMAND_EXPAND_LISTS)
endif()
