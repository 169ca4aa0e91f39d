hvm_library(hvm_fuse SOURCES fuse.cc fuse_epilogue.cc DEPS hvm_ir)
