hvm_library(hvm_codegen
  SOURCES custom_problem.cc decoder_views.cc method_body.cc order_views.cc overflow.cc
    expert_views.cc parameters.cc problem_writer.cc recurrent_views.cc
  DEPS hvm_fusion)
