#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/expert_views.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/ops/axes.h"
#include "compiler/ops/experts.h"
#include "compiler/schedule/cpu/quantized_weight.h"
#include "compiler/schedule/cpu/templates.h"
#include "compiler/weights/stack.h"

namespace hvm::schedule::cpu {

namespace {

using ir::Dim;

// A task's block of A, and its sums, fit in a 256 KB second-level cache.
constexpr int64_t kMaxRows = 72;
constexpr int64_t kMaxColumns = 256;
constexpr int64_t kMaxWords = 256;  // Along K, of four bytes.
constexpr int64_t kRowPadding = 16;
// Shorter runs of A cost more to find than to gather. Three taps of three colours make one.
constexpr int64_t kShortestRun = 8;
constexpr int64_t kThinRows = 4;  // As in thin_product.hpp.
// Wider blocks copy A less often, but are used only while they leave this many tasks.
constexpr int64_t kEnoughTasks = 16;

// Each row of A that is read in place takes a general register for its address.
constexpr int kMaxTileRows = 8;

struct Tile {
  int rows;
  int vectors;
  int width;
};

// The sums take three quarters of the registers: 6 rows of 2 out of 16, or 6 of 4 out of 32.
// A tile of another width is for an N that it fits better, such as 24.
Tile ChooseTile(const Dim& n, const Registers& registers) {
  int vectors = registers.count / 8;
  if (const auto columns = n.constant()) {
    const auto padded = [&](int count) { return Typical(ir::RoundUp(n, count * registers.lanes)); };
    const int fewest = *columns <= registers.lanes ? 1 : 2;
    for (int other = 3; other >= fewest; --other) {
      if (8 * padded(other) <= 7 * padded(vectors)) vectors = other;
    }
  }
  return {std::min(kMaxTileRows, registers.count * 3 / 4 / vectors), vectors,
          vectors * registers.lanes};
}

// One of the structs of dot.hpp.
struct Dot {
  const char* name;
  const char* instruction;
  DType left;
  int in_word;
};

Dot ChooseDot(const ir::Node& matmul, const Registers& registers) {
  if (IsFloat(matmul.result()->dtype())) return {"FloatDot", "fma", DType::kF32, 1};
  return registers.has_vnni ? Dot{"ByteDot", "vnni", DType::kU8, 4}
                            : Dot{"PairDot", "madd", DType::kI16, 2};
}

// A row of A as stretches of elements that are adjacent in memory, or else all padding.
struct Runs {
  int64_t length = 0;  // 0 if there are none.
  bool in_place = false;
};

Runs FindRuns(const fusion::Fused& fused, const fusion::MatmulView& view, const Dot& dot) {
  if (!view.k.constant() || view.quantized) return {};
  const int64_t k = view.k.offset();
  for (int64_t length = std::min(k, kMaxWords * dot.in_word); length >= kShortestRun; --length) {
    const codegen::Domain domain = {{view.batches, view.m, view.k}, static_cast<int>(length)};
    if (const auto stored = AddressableAs(fused, domain, view.a, /*aligned=*/false)) {
      return {length, stored == dot.left && length % dot.in_word == 0};
    }
  }
  return {};
}

// Steps of equal size, so that the last is not a short one.
int64_t ChooseDepth(const Dim& k, int64_t most, int64_t multiple) {
  if (!k.constant()) return most;
  const Dim parts = ir::CeilDiv(ir::Max(k, 1), multiple);
  const Dim steps = ir::CeilDiv(parts, std::max<int64_t>(most / multiple, 1));
  return multiple * ir::CeilDiv(parts, steps).offset();
}

// [batch..., k, n] as [batch..., panel, word, width, in_word]. The last panel repeats the last
// column, and zeros fill the last word.
ir::ConstantPtr InWordPanels(DType stored, int width, int in_word, const ir::ConstantPtr& weight) {
  const auto& [dtype, extents] = weight->type();
  const Dim& depth = extents.end()[-2];
  const Dim& n = extents.back();
  const ir::Shape shape =
      ops::Join(ops::Part(extents, 0, -2),
                {ir::CeilDiv(n, width), ir::CeilDiv(depth, in_word), width * in_word});

  const ir::Position at = ir::NewPosition(shape);
  const auto panel = at.end() - 3;
  const Dim k = panel[1] * in_word + panel[2] % in_word;
  const Dim column = ir::Min(panel[0] * width + panel[2] / in_word, n - 1);
  const ir::Expr element = ir::If(ir::InRange(k, depth),
                                  ir::Load(0, dtype, ops::Join(ops::Part(at, 0, -3), {k, column})),
                                  ir::Literal(0, ir::ComputeType(dtype)));
  return ir::Evaluate({stored, shape}, {at, element}, {weight});
}

Packed PackPanels(const ir::Value& weight, int width, int in_word) {
  return {&weight, absl::StrCat("panels of ", width),
          weights::EachPart(weight.constant,
                            std::bind_front(InWordPanels, weight.storage.dtype, width, in_word)),
          [=](const Dim& row, const Dim& place) {
            return ir::Position{place / width, row / in_word,
                                place % width * in_word + row % in_word};
          }};
}

// Whether the kernel needs the code for very few rows. A convolution seldom has so few.
bool Streams(const fusion::Fused& fused, const fusion::MatmulView& view, const Dot& dot) {
  const auto slides = [](const ir::Node* node) {
    return TraitsOf(*node).motion == ir::Motion::kPaddedView;
  };
  const bool may_be_thin = view.experts > 0 || ir::BoundsOf(view.m).min <= kThinRows;
  return view.weight != nullptr && dot.in_word == 1 && may_be_thin &&
         std::ranges::none_of(fused.group().prologue, slides);
}

// A gathered matmul reads the rows of A sorted by expert.
fusion::MatmulView InOrderOfReading(const fusion::Fused& fused) {
  fusion::MatmulView view(fused);
  if (view.experts == 0) return view;
  view.a = [&fused, a = view.a, rows = view.m](const ir::Position& at) {
    const ir::Expr row = ir::Cast(fused.Operand(ops::kGatheredOrder, {at[1]}), DType::kI64);
    return ir::Bind(row, rows, "", [&](const Dim& m) { return a({0, m, at[2]}); });
  };
  return view;
}

}  // namespace

Schedule ScheduleMatmul(const fusion::Fused& fused, const Registers& registers) {
  const fusion::MatmulView view = InOrderOfReading(fused);
  const Dot dot = ChooseDot(fused.root(), registers);
  const Tile tile = ChooseTile(view.n, registers);
  const Runs runs = FindRuns(fused, view, dot);
  const int64_t multiple = view.quantized    ? weights::kGroupSize
                           : runs.length > 0 ? std::lcm(runs.length, dot.in_word)
                                             : kMaxLanes;
  const int64_t depth = ChooseDepth(view.k, kMaxWords * dot.in_word, multiple);
  const int64_t max_panels = kMaxColumns / tile.width;

  const Dim panels = ir::CeilDiv(view.n, tile.width);
  const Dim row_blocks = view.RowTiles(kMaxRows);
  const Dim block_rows =
      view.experts > 0 ? kMaxRows : ir::RoundUp(ir::CeilDiv(view.m, row_blocks), tile.rows);
  const Dim spare_panels = view.batches * row_blocks * panels / kEnoughTasks;
  const Dim block_panels = ir::Min(ir::Max(spare_panels, 1), max_panels);

  Problem problem(fused, codegen::Lanes(tile.width, kMaxLanes));
  problem.AddType("Dot", dot.name);
  problem.AddType("Sum", codegen::TypeName(ir::ComputeType(fused.root().result()->dtype())));
  problem.AddConstant("kLanes", registers.lanes);
  problem.AddConstant("kVectors", tile.vectors);
  problem.AddConstant("kTileRows", tile.rows);
  problem.AddConstant("kDepth", depth);
  problem.AddConstant("kRun", runs.length);
  problem.AddConstant("kInPlace", runs.in_place);
  problem.AddConstant("kStreams", Streams(fused, view, dot));
  problem.AddConstant("kMaxRows", kMaxRows);
  problem.AddConstant("kMaxPanels", max_panels);
  problem.AddSize("M", view.m);
  problem.AddSize("N", view.n);
  problem.AddSize("K", view.k);
  problem.AddSize("Panels", panels);
  problem.AddSize("BlockRows", block_rows);
  problem.AddSize("BlockPanels", block_panels);
  if (view.experts > 0) codegen::AddGathering(problem, fused.root());
  const ir::Shape a_extents = {view.batches, view.m, view.k};
  if (runs.length > 0) {
    problem.AddAddress("A", {a_extents, static_cast<int>(runs.length)}, view.a);
  } else {
    problem.AddConstant("kGathersA", !problem.AffineLanes(a_extents, view.a));
    problem.AddRunReader("A", a_extents, view.a);
  }
  if (view.quantized) {
    AddQuantizedWeight(problem, view, tile.width);
  } else if (view.weight != nullptr) {
    problem.AddConstant("kWeightIsBatched", view.weight->rank() > 2);
    problem.AddPointer("weight", view.weight->storage.dtype,
                       PackPanels(*view.weight, tile.width, dot.in_word));
  } else {
    problem.AddRunReader("B", {view.batches, view.k, view.n}, view.b);
  }
  problem.AddRunWriter("C", {view.batches, view.m, view.n}, view.c);

  const int64_t words = depth / dot.in_word;
  const int64_t scratch_words =
      kMaxRows * (words + kRowPadding) + (words + max_panels * kMaxRows) * tile.width;
  return problem.Finish({
      .header = "matmul.hpp",
      .call = "Matmul(problem, x, y, z, scratch).Run()",
      .grid = {row_blocks, ir::CeilDiv(panels, block_panels), view.batches},
      .scratch_bytes = scratch_words * ByteSize(DType::kF32),
      .description = absl::StrCat(dot.instruction, " ", tile.rows, "x", tile.width, "x", depth,
                                  runs.in_place ? ", in place" : ""),
  });
}

}  // namespace hvm::schedule::cpu
