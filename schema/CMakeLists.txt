hvm_library(hvm_base
  SOURCES dtype.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format Threads::Threads)
