#include <algorithm>
#include <utility>

#include "compiler/schedule/cuda/matmul/packed_weight.h"
#include "compiler/schedule/cuda/matmul/problem.h"
#include "compiler/schedule/cuda/matmul/quantized_weight.h"
#include "compiler/schedule/cuda/templates.h"
#include "compiler/weights/panels.h"

namespace hvm::schedule::cuda {
namespace {

DType MatmulElement(const fusion::Fused& fused, bool is_quantized, const Gpu& gpu) {
  if (!gpu.mma) return DType::kF32;
  return CommonElement(fused, is_quantized ? std::vector{0} : std::vector{0, 1});
}

// Beside a candidate that absorbs the norm, the others are charged for its launch, as they are
// when the tuner times them.
std::vector<Candidate> MatmulCandidatesAt(const MatmulProblemPtr& problem, const Point& point) {
  const MatmulSizes sizes = problem->SizesAt(point);
  MatmulCandidates all;
  for (const auto list : {GemvCandidates, NormedCandidates, TiledCandidates, QuantizedCandidates}) {
    std::ranges::move(list(problem, sizes), std::back_inserter(all));
  }
  const double norm =
      std::ranges::any_of(all, &MatmulCandidate::absorbs_norm) ? NormCycles(sizes) : 0;
  std::vector<Candidate> candidates;
  for (MatmulCandidate& one : all) {
    const double cycles = one.cycles + (one.absorbs_norm ? 0 : norm);
    candidates.push_back(
        {std::move(one.name), problem->gpu.Microseconds(cycles), std::move(one.build)});
  }
  return candidates;
}

}  // namespace

MatmulProblem::MatmulProblem(const fusion::Fused& fused, const Gpu& gpu)
    : fused(fused),
      gpu(gpu),
      view(fused),
      element(MatmulElement(fused, view.quantized.has_value(), gpu)),
      addressable(codegen::AddressableAs(fused, {{view.batches, view.m, view.k}, Step() / 8},
                                         view.a) == element),
      padded(ir::Contains(view.a(ir::NewPosition({view.batches, view.m, view.k})),
                          ir::ExprNode::Kind::kIf)) {}

int MatmulProblem::GroupBytes() const {
  return view.quantized ? weights::Packing{view.quantized->format, Half()}.group_bytes() : 0;
}

MatmulSizes MatmulProblem::SizesAt(const Point& point) const {
  const int64_t batches = At(view.batches, point);
  const int64_t n = At(view.n, point);
  const int64_t k = At(view.k, point);
  const int64_t steps = CeilDiv(k, Step());
  const int64_t column_bytes =
      view.quantized ? CeilDiv(k, weights::kGroupSize) * GroupBytes() : steps * kStepBytes;
  return {.element = element,
          .batches = batches,
          .m = At(view.m, point),
          .n = n,
          .k = k,
          .steps = steps,
          .fixed_steps = view.k.constant().has_value(),
          .weight_bytes = view.weight != nullptr ? batches * n * column_bytes : 0,
          .weighted = view.weight != nullptr,
          .addressable = addressable,
          .padded = padded};
}

void MatmulProblem::AddSchedule(codegen::ProblemWriter& writer) const {
  writer.AddType("Tiles", "BatchedTiles<Problem>");
  writer.AddSize("Batches", view.batches);
  writer.AddSize("M", view.m);
  writer.AddSize("N", view.n);
}

void MatmulProblem::AddB(codegen::ProblemWriter& writer) const {
  if (view.quantized) return AddQuantizedWeight(writer, view, Half());
  writer.AddConstant("kPacked", view.weight != nullptr ? 1 : 0);
  if (view.weight != nullptr) {
    writer.AddPointer("weight", element,
                      PackSteps(*view.weight, element, gpu.tf32 && element == DType::kF32));
    return;
  }
  const ir::Shape extents = {view.batches, view.n, view.k};
  const auto read = [&](const ir::Position& at) { return view.b({at[0], at[2], at[1]}); };
  const bool along_k = codegen::AddressableAs(fused, {extents, Step() / 8}, read).has_value();
  writer.AddConstant("kDownB", along_k ? 0 : 1);
  AddTileReader(writer, fused, "ReadB", extents, read, element);
}

Space MatmulSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const auto problem = std::make_shared<const MatmulProblem>(fused, gpu);
  const fusion::MatmulView& view = problem->view;
  // Several waves of large tiles, and enough rows that the weights no longer set the pace.
  const int64_t ample =
      std::max(int64_t{128} * 128 * 4 * gpu.multiprocessors, 2048 * ir::Typical(view.n));
  return {view.batches * view.m * view.n, ample, std::bind_front(MatmulCandidatesAt, problem)};
}

}  // namespace hvm::schedule::cuda
