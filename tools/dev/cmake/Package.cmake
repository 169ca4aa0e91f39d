# What `cpack` makes of the installation: a .deb that depends on this release's libraries, and a
# .tar.gz that brings its own.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The hidet-vm project")
set(CPACK_PACKAGE_VENDOR hidet-vm)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "model compiler and virtual machine for GPUs and CPUs")
set(CPACK_PACKAGE_DESCRIPTION "Compiles an ONNX model or a Hugging Face checkpoint into one file,
and runs that file with no Python and no compiler. This holds the
command, the libraries and their headers.")
string(TOLOWER ${PROJECT_NAME}-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
  CPACK_PACKAGE_FILE_NAME)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# To compile for the cpu target, and to download from the hub.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, libcurl4, ca-certificates")

set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/bundle_libraries.cmake)
set(CPACK_HVM_BUILD_FOLDER ${PROJECT_BINARY_DIR})
set(CPACK_HVM_BINDIR ${CMAKE_INSTALL_BINDIR})
set(CPACK_HVM_LIBDIR ${CMAKE_INSTALL_LIBDIR})
include(CPack)
