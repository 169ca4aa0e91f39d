# CPack runs this on what it is about to pack. An archive can declare no dependencies, so it gets a
# copy of each library that it needs, but for the C and C++ runtimes, in a folder of its own.

set(prefix ${CPACK_TEMPORARY_INSTALL_DIRECTORY})
function(copy_licences)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../licences ${CPACK_HVM_BUILD_FOLDER} ${ARGN}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

if(CPACK_GENERATOR STREQUAL DEB)
  copy_licences(${prefix}/usr/share/doc/${CPACK_PACKAGE_NAME}/licences)
  return()
endif()
find_program(patchelf patchelf)
if(NOT patchelf)
  message(FATAL_ERROR "Making the archive needs patchelf: run `tools/dev/setup package`")
endif()

set(lib ${prefix}/${CPACK_HVM_LIBDIR})
file(GLOB programs ${prefix}/${CPACK_HVM_BINDIR}/*)
file(GLOB libraries ${lib}/*.so.${CPACK_PACKAGE_VERSION})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} LIBRARIES ${libraries}
  RESOLVED_DEPENDENCIES_VAR needed
  PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(hvm.*|c|m|dl|rt|pthread|gcc_s|stdc[+][+]))[.]so")

function(search_in folders)
  foreach(file ${ARGN})
    execute_process(COMMAND ${patchelf} --set-rpath ${folders} ${file} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
endfunction()

foreach(library ${needed})
  cmake_path(GET library FILENAME name)
  configure_file(${library} ${lib}/hvm/${name} COPYONLY)
  search_in("$ORIGIN" ${lib}/hvm/${name})
  list(APPEND names ${name})
endforeach()
copy_licences(${lib}/hvm/licences ${names})
search_in("$ORIGIN:$ORIGIN/hvm" ${libraries})
file(RELATIVE_PATH bin_to_lib ${prefix}/${CPACK_HVM_BINDIR} ${lib})
search_in("$ORIGIN/${bin_to_lib}:$ORIGIN/${bin_to_lib}/hvm" ${programs})
