#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

int64_t Padded(int64_t size) { return (size + 15) / 16 * 16; }

struct Tile {
  int query_warps;
  int key_warps;
  int warp_keys;
  bool warpgroups = false;

  int threads() const { return 32 * query_warps * key_warps; }
  int64_t queries() const { return int64_t{16} * query_warps; }
  int64_t keys() const { return int64_t{warp_keys} * key_warps; }
};

struct Attention {
  const fusion::Fused& fused;
  Gpu gpu;
  fusion::AttentionView view;
  DType element;

  int64_t RowBytes(int64_t size) const { return FlashRowBytes(size, element); }
  int64_t KeyBytes() const { return RowBytes(view.head_size) + RowBytes(view.value_size); }

  Core CoreOf(const Tile& tile) const {
    if (tile.warpgroups) return Core::kWarpgroupMma;
    return IsHalf(element) || gpu.tf32 ? Core::kMma : Core::kFma;
  }

  std::vector<Tile> Tiles() const {
    std::vector<Tile> tiles;
    for (const int query_warps : {1, 2, 4, 8}) {
      for (int key_warps = 1; query_warps * key_warps <= 8; key_warps *= 2) {
        for (int keys = 16; keys <= (IsHalf(element) ? 64 : 32); keys *= 2) {
          tiles.push_back({query_warps, key_warps, keys});
        }
      }
    }
    const auto whole_panels = [](int64_t size) { return size > 0 && Padded(size) % 64 == 0; };
    if (gpu.warpgroup_mma && IsHalf(element) && whole_panels(view.head_size) &&
        whole_panels(view.value_size)) {
      for (const int query_warps : {4, 8}) {
        for (const int keys : {32, 64, 128}) tiles.push_back({query_warps, 1, keys, true});
      }
    }
    std::erase_if(tiles, [&](const Tile& tile) { return Resident(tile) == 0; });
    return tiles;
  }

  int64_t SharedBytes(const Tile& tile) const {
    const int64_t stages = ir::ProveLessEqual(view.keys, tile.keys()) ? 1 : 2;
    const auto row = [&](int64_t size) {
      return tile.warpgroups ? 2 * Padded(size) : RowBytes(size);
    };
    return std::max((tile.queries() * row(view.head_size)) +
                        (stages * tile.keys() * (row(view.head_size) + row(view.value_size))),
                    tile.key_warps * tile.queries() * FlashPartBytes(view.value_size));
  }

  int Resident(const Tile& tile) const {
    const auto registers = static_cast<int>(64 + (Padded(view.value_size) / 2) + tile.warp_keys);
    return gpu.Resident(tile.threads(), registers, SharedBytes(tile));
  }

  ir::Dim Blocks(const Tile& tile) const {
    return view.batches * view.heads * ir::CeilDiv(view.queries, tile.queries());
  }

  double Cycles(const Tile& tile, const Point& point) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double blocks = std::ceil(real(At(Blocks(tile), point)) / gpu.multiprocessors);
    const double steps = real(At(ir::CeilDiv(view.keys, tile.keys()), point));
    const double products = real(tile.warp_keys * (view.head_size + view.value_size));
    constexpr std::array kRates = {1, 12, 28};
    const double warp =
        (products / kRates.at(static_cast<size_t>(CoreOf(tile)))) + (8.0 * tile.warp_keys) + 100;
    const double busy = std::max(warp * tile.threads() / 128, real(tile.keys() * KeyBytes()) / 24);
    const double alone = 1200 + (180.0 * tile.key_warps) + (steps * std::max(busy, 2 * warp));
    return std::max(std::ceil(blocks / Resident(tile)) * alone, 1200 + (blocks * steps * busy));
  }

  Launch Build(const Tile& tile, Schedule& schedule) const {
    const int lanes = codegen::Lanes(view.value_size, 8);
    const auto extents = [&](const ir::Dim& rows, const ir::Dim& columns) {
      return ir::Shape{view.batches, view.heads, rows, columns};
    };
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    DescribeAttention(writer, fused, view, element);
    writer.AddConstant("kCore", static_cast<int>(CoreOf(tile)));
    writer.AddConstant("kQueryWarps", tile.query_warps);
    writer.AddConstant("kKeyWarps", tile.key_warps);
    writer.AddConstant("kWarpKeys", tile.warp_keys);
    writer.AddConstant("kLanes", lanes);
    if (view.bias) writer.AddReader("ReadBias", {extents(view.queries, view.keys)}, view.bias);
    writer.AddWriter("Write", {extents(view.queries, view.value_size), lanes}, view.out);
    return FinishLaunch(writer, "attention/attention.cuh", "Attention(problem).Run()",
                        {.blocks = Blocks(tile),
                         .threads = tile.threads(),
                         .shared_bytes = SharedBytes(tile),
                         .resident = Resident(tile),
                         .spread = true},
                        gpu, schedule);
  }
};

}  // namespace

int64_t FlashRowBytes(int64_t head_size, DType element) {
  const int64_t bytes = Padded(head_size) * ByteSize(element);
  return bytes == 128 ? bytes : bytes + 16;
}

int64_t FlashPartBytes(int64_t head_size) { return (Padded(head_size) + 8) * 4; }

void DescribeAttention(codegen::ProblemWriter& writer, const fusion::Fused& fused,
                       const fusion::AttentionView& view, DType element) {
  const auto add = [&](const char* name, const ir::Dim& rows, int64_t size, auto& read) {
    AddTileReader(writer, fused, name, {view.batches, view.heads, rows, size}, read, element);
  };
  writer.AddType("Element", codegen::TypeName(element));
  writer.AddConstant("kHeadSize", view.head_size);
  writer.AddConstant("kValueSize", view.value_size);
  writer.AddConstant("kCausal", view.causal ? 1 : 0);
  writer.AddConstant("kBiased", view.bias ? 1 : 0);
  writer.AddReal("kScale", view.scale);
  writer.AddSize("Heads", view.heads);
  writer.AddSize("Queries", view.queries);
  writer.AddSize("Keys", view.keys);
  add("ReadQ", view.queries, view.head_size, view.q);
  add("ReadK", view.keys, view.head_size, view.k);
  add("ReadV", view.keys, view.value_size, view.v);
  writer.AddConstant("kBounded", view.spans ? 1 : 0);
  if (view.spans) {
    writer.AddReader("ReadSpan", {{view.batches, view.heads, view.queries, 2}, 2}, view.spans);
  }
}

Space AttentionSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const DType element = gpu.mma ? CommonElement(fused, {0, 1, 2}) : DType::kF32;
  const auto problem = std::make_shared<const Attention>(
      Attention{fused, gpu, fusion::AttentionView(fused), element});
  const auto candidates = [problem](const Point& point) {
    std::vector<Candidate> list =
        PipelinedAttentionCandidates(problem->fused, problem->element, point, problem->gpu);
    for (const Tile& tile : problem->Tiles()) {
      list.push_back(
          {absl::StrFormat("flash %dx%d, %dx%d warps%s", tile.queries(), tile.keys(),
                           tile.query_warps, tile.key_warps, tile.warpgroups ? ", wgmma" : ""),
           problem->gpu.Microseconds(problem->Cycles(tile, point)),
           [=](Schedule& schedule) { return problem->Build(tile, schedule); }});
    }
    return list;
  };
  const fusion::AttentionView& view = problem->view;
  Space space = {view.batches * view.heads * view.queries, int64_t{256} * gpu.multiprocessors,
                 candidates};
  // The tuner times attention with every key in sight.
  if (view.spans) {
    ir::ForEachPart(view.spans({0, 0, 0, 0}), [&](const ir::Expr& part) {
      if (part->kind != ir::ExprNode::Kind::kLoad) return;
      space.examples[fused.buffers()[part->operand]] = [](int64_t) { return INT32_MAX; };
    });
  }
  return space;
}

}  // namespace hvm::schedule::cuda
