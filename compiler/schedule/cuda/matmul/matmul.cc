#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/codegen/expert_views.h"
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

// If each token chooses at random.
int64_t ExpertsInUse(const fusion::MatmulView& view, const ir::Value& result, const Point& point) {
  const auto experts = static_cast<double>(view.experts);
  const double unchosen = 1 - static_cast<double>(result.dim(1).offset()) / experts;
  const double used = experts * (1 - std::pow(unchosen, At(result.dim(0), point)));
  return std::max<int64_t>(std::llround(used), 1);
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
      std::ranges::any_of(all, &MatmulCandidate::absorbs_offer) ? NormCycles(sizes) : 0;
  std::vector<Candidate> candidates;
  for (MatmulCandidate& one : all) {
    const double cycles = one.cycles + (one.absorbs_offer ? 0 : norm);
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
  const int64_t experts = view.experts > 0 ? ExpertsInUse(view, *fused.root().result(), point) : 0;
  return {
      .element = element,
      .batches = batches,
      .m = At(view.m, point),
      .n = n,
      .k = k,
      .steps = steps,
      .fixed_steps = view.k.constant().has_value(),
      .weight_bytes = view.weight != nullptr ? std::max(batches, experts) * n * column_bytes : 0,
      .weighted = view.weight != nullptr,
      .addressable = addressable,
      .padded = padded,
      .experts = experts};
}

// Experts' shares vary, so the last tile of each is half empty on average.
double MatmulSizes::RowTiles(int height) const {
  if (experts == 0) return static_cast<double>(CeilDiv(m, height));
  const auto used = static_cast<double>(experts);
  return std::max(static_cast<double>(m) / height + used / 2, used);
}

void MatmulProblem::AddSchedule(codegen::ProblemWriter& writer) const {
  writer.AddType("Tiles", view.experts > 0 ? "GroupedTiles<Problem>" : "BatchedTiles<Problem>");
  if (view.experts > 0) codegen::AddGathering(writer, fused.root());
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
  const int64_t rows = std::max<int64_t>(2048, 512 * view.experts);
  const int64_t ample =
      std::max(int64_t{128} * 128 * 4 * gpu.multiprocessors, rows * ir::Typical(view.n));
  return {.size = view.batches * view.m * view.n,
          .ample = ample,
          .candidates = std::bind_front(MatmulCandidatesAt, problem),
          .is_tuned = view.experts == 0};
}

}  // namespace hvm::schedule::cuda
