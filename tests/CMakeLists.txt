add_subdirectory(schema)
add_subdirectory(vm)
add_subdirectory(compiler)
add_subdirectory(tools)
