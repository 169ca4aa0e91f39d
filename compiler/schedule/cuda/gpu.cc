#include "compiler/schedule/cuda/gpu.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/multiprocessors.h"

namespace hvm::schedule::cuda {
namespace {

constexpr int64_t kKiB = 1024;

// From vendors' figures, and only the H100's row is measured. An A100 has 163 KiB of shared memory,
// but its program must fit each later GPU too.
// clang-format off
constexpr auto kHardware = std::to_array<Hardware>({
    // sm  SMs   MHz  GB/s   mma  fma  shared
    {  75,  40, 1590,  280,  512,  64,  64 * kKiB},  // T4
    {  80, 108, 1410, 1750, 1024,  64,  99 * kKiB},  // A100 80GB
    {  86,  82, 1695,  850,  256, 128,  99 * kKiB},  // RTX 3090
    {  87,  16, 1300,  180, 1024, 128, 163 * kKiB},  // Jetson AGX Orin
    {  89, 128, 2520,  930,  256, 128,  99 * kKiB},  // RTX 4090
    {  90, 132, 1755, 3159, 1024, 128, 227 * kKiB},  // H100 SXM
    { 100, 148, 1965, 7000, 1024, 128, 227 * kKiB},  // B200
    { 120, 170, 2407, 1650,  256, 128,  99 * kKiB},  // RTX 5090
    { 121,  48, 2400,  250,  512, 128,  99 * kKiB},  // GB10
});
// clang-format on
constexpr const Hardware& kH100 = kHardware[5];
static_assert(kH100.sm == 90);

// An architecture with no row is taken for the one before it, with the least shared memory of its
// day.
Hardware HardwareOf(int sm) {
  Hardware found = kHardware.front();
  for (const Hardware& row : kHardware) {
    if (row.sm <= sm) found = row;
  }
  if (found.sm != sm) found.shared_limit = std::min(found.shared_limit, 99 * kKiB);
  found.sm = sm;
  return found;
}

}  // namespace

const char* CoreName(Core core) {
  constexpr std::array kNames = {"fma", "mma", "wgmma"};
  return kNames.at(static_cast<size_t>(core));
}

Gpu::Gpu(const Target& target)
    : Hardware(HardwareOf(target.sm)),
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

ir::Dim Gpu::DeviceMultiprocessors() const { return codegen::Multiprocessors(multiprocessors); }

double Gpu::Slowdown(Core core) const {
  return core == Core::kFma ? 1.0 * kH100.fma_rate / fma_rate : 1.0 * kH100.mma_rate / mma_rate;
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
