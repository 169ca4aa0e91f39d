hvm_library(hvm_ops
  SOURCES
    anchors.cc
    assemble.cc
    axes.cc
    broadcast.cc
    constants.cc
    contraction.cc
    control.cc
    elementwise.cc
    gather.cc
    normalization.cc
    reduce.cc
    selection.cc
    views.cc
    window.cc
  DEPS hvm_ir)
