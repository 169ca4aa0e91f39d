hvm_library(hvm_fusion
  SOURCES anchor_views.cc column_view.cc epilogue.cc fuse.cc fused.cc offers.cc
  DEPS hvm_ops)
