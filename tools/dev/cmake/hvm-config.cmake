# find_package(hvm) gives hvm::hvm, the shared runtime, and hvm::compiler. Neither needs another
# package. find_package(hvm COMPONENTS static) also finds what hvm::static links to.

if("static" IN_LIST hvm_FIND_COMPONENTS)
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(absl)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/hvm-targets.cmake)
