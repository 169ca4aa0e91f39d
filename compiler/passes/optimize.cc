#include "compiler/passes/optimize.h"

#include "compiler/ir/validate.h"
#include "compiler/passes/algebra/fold_scales.h"
#include "compiler/passes/algebra/merge_matmuls.h"
#include "compiler/passes/algebra/pair_gates.h"
#include "compiler/passes/algebra/share_subexpressions.h"
#include "compiler/passes/algebra/simplify.h"
#include "compiler/passes/algebra/store_long_views.h"
#include "compiler/passes/lowering/bound_attention.h"
#include "compiler/passes/lowering/choose_recurrences.h"
#include "compiler/passes/lowering/lower_byte_matmuls.h"
#include "compiler/passes/lowering/lower_convolutions.h"
#include "compiler/passes/lowering/normalize_channels_last.h"
#include "compiler/passes/name_values.h"
#include "compiler/passes/prevent_fusion.h"
#include "compiler/passes/recognition/recognize_atan2.h"
#include "compiler/passes/recognition/recognize_attention.h"
#include "compiler/passes/recognition/recognize_gelu.h"
#include "compiler/passes/recognition/recognize_norms.h"
#include "compiler/passes/recognition/recognize_softmax.h"
#include "compiler/passes/storage/boundary.h"
#include "compiler/passes/storage/choose_layouts.h"
#include "compiler/passes/storage/choose_precisions.h"
#include "compiler/passes/storage/tied_weights.h"

namespace hvm::passes {

std::unique_ptr<ir::Graph> Optimize(const ir::Graph& graph, const Options& options,
                                    const Debugging& debugging) {
  std::unique_ptr<ir::Graph> result;
  const auto keep = [&](const char* pass, std::unique_ptr<ir::Graph> next) {
    result = std::move(next);
    if (debugging.after_pass) debugging.after_pass(pass, *result);
  };

  keep("choose_recurrences", ChooseRecurrences(graph, options));
  keep("simplify", Simplify(*StoreLongViews(*result)));
  NameValues(*result);
  keep("share_subexpressions", ShareSubexpressions(*result));
  keep("recognize_norms", RecognizeNorms(*result));
  keep("recognize_atan2", RecognizeAtan2(*result));
  keep("recognize_gelu", RecognizeGelu(*result));
  keep("recognize_softmax", RecognizeSoftmax(*result));
  keep("recognize_attention", RecognizeAttention(*result));
  keep("fold_scales", FoldScales(*result));
  keep("merge_matmuls", MergeMatmuls(*result));
  keep("pair_gates", PairGates(*result));
  keep("lower_convolutions", LowerConvolutions(*result, options));
  if (options.sm != 0) keep("lower_byte_matmuls", LowerByteMatmuls(*result));
  keep("normalize_channels_last", NormalizeChannelsLast(*result));
  keep("simplify", Simplify(*result));
  if (options.sm != 0) keep("bound_attention", BoundAttention(*result));
  keep("share_subexpressions", ShareSubexpressions(*result));
  if (!debugging.fuses) keep("prevent_fusion", PreventFusion(*result));
  keep("separate_outputs", SeparateOutputs(*result));
  if (options.sm != 0 && options.dtype)
    keep("stage_operands", StageOperands(*result, *options.dtype));

  // Rebuilding a graph forgets storage, so these come last.
  MarkTiedWeights(*result);
  ChooseLayouts(*result);
  if (options.dtype) ChoosePrecisions(*result, *options.dtype);

  for (const auto& node : result->nodes()) {
    for (auto& region : node->regions) region = Optimize(*region, options, {debugging.fuses});
  }
  if (debugging.after_pass) debugging.after_pass("choose_storage", *result);
  Validate(*result);
  return result;
}

ir::Module Optimize(const ir::Module& module, const Options& options, const Debugging& debugging) {
  ir::Module optimized;
  for (const std::unique_ptr<ir::Graph>& function : module.functions) {
    if (debugging.after_pass) debugging.after_pass("import", *function);
    optimized.functions.push_back(Optimize(*function, options, debugging));
  }
  return optimized;
}

}  // namespace hvm::passes
