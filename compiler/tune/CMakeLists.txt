hvm_library(hvm_tune
  SOURCES choices.cc entrant.cc gemm_tuner.cc records.cc search.cc test_bed.cc tune.cc
  DEPS hvm_schedule_cuda hvm_lower hvm_toolchain hvm_vm)
