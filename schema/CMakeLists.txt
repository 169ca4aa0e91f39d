hvm_library(hvm_base
  SOURCES dtype.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format Threads::Threads)

hvm_library(hvm_schema
  SOURCES assembler.cc bytecode.cc cpu_features.cc program.cc
  DEPS hvm_base)
