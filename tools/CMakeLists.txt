if(TARGET hvm_compiler)
  add_subdirectory(cli)
endif()
