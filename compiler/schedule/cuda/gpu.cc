#include "compiler/schedule/cuda/gpu.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_cat.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int64_t kKiB = 1024;

int64_t SharedLimit(int sm) {
  if (sm == 90 || sm == 100) return 227 * kKiB;
  if (sm == 87) return 163 * kKiB;
  // An sm_80 has more, but its program must fit each later GPU too.
  return sm < 80 ? 64 * kKiB : 99 * kKiB;
}

}  // namespace

const char* CoreName(Core core) {
  constexpr std::array kNames = {"fma", "mma", "wgmma"};
  return kNames.at(static_cast<size_t>(core));
}

Gpu::Gpu(const Target& target)
    : multiprocessors(target.sm >= 89 ? 132 : 108),
      shared_limit(SharedLimit(target.sm)),
      mma(target.sm >= 80),
      tf32(mma && target.tf32),
      clusters(target.sm >= 90),
      dependent_launch(target.sm >= 90),
      warpgroup_mma(target.name == "sm_90a") {}

int Gpu::Resident(int threads, int registers, int64_t shared_bytes) const {
  const auto by_shared = static_cast<int>((shared_limit + kKiB) / (shared_bytes + kKiB));
  // Each quarter of a multiprocessor holds whole warps, whose registers come in eights.
  const int by_registers = 4 * (512 / ((registers + 7) / 8 * 8)) / (threads / 32);
  return std::min({by_shared, 1536 / threads, by_registers});
}

Launch FinishLaunch(codegen::ProblemWriter& writer, const std::string& header,
                    const std::string& call, const Geometry& geometry, const Gpu& gpu,
                    Schedule& schedule) {
  Launch launch = writer.Finish({"compiler/kernels/cuda/" + header, call,
                                 absl::StrCat(geometry.threads, ", ", geometry.resident)},
                                schedule);
  launch.grid[0] = geometry.blocks;
  launch.kernel.threads = geometry.threads;
  launch.kernel.shared_bytes = geometry.shared_bytes;
  launch.kernel.cluster_x = geometry.cluster;
  launch.kernel.dependent_launch = gpu.dependent_launch;
  if (geometry.spread && gpu.dependent_launch) launch.kernel.spread_below = geometry.resident;
  return launch;
}

void AddTileReader(codegen::ProblemWriter& writer, const fusion::Fused& fused,
                   const std::string& name, const ir::Shape& extents, const fusion::Reader& read,
                   DType element) {
  const int chunk = 16 / ByteSize(element);
  if (codegen::AddressableAs(fused, {extents, chunk}, read) == element) {
    writer.AddAddress(name, {extents, chunk}, read);
  } else {
    writer.AddReader(name, {extents, codegen::Lanes(extents.back(), chunk)}, read);
  }
}

DType CommonElement(const fusion::Fused& fused, const std::vector<int>& operands) {
  std::set<DType> stored;
  for (const int operand : operands) {
    const ir::Position at = ir::NewPosition(fused.root().operands[operand]->shape());
    ir::ForEachPart(fused.Operand(operand, at), [&](const ir::Expr& part) {
      if (part->kind == ir::ExprNode::Kind::kLoad) {
        stored.insert(fused.buffers()[part->operand]->storage.dtype);
      }
    });
  }
  return stored.size() == 1 && IsHalf(*stored.begin()) ? *stored.begin() : DType::kF32;
}

}  // namespace hvm::schedule::cuda
