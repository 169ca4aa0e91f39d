#include "vm/device/cuda/launcher.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::cuda {
namespace {

constexpr std::array<int64_t, 3> kMaxGrid = {INT32_MAX, UINT16_MAX, UINT16_MAX};
// Graphs can hold dependent launches from this driver on.
constexpr int kDependentLaunchDriver = 12030;
constexpr size_t kMaxGemmPlans = 4096;

absl::Status CheckGrid(const schema::Kernel& kernel, const std::array<int64_t, 3>& grid) {
  const std::array<int64_t, 3> cluster = {kernel.cluster_x, kernel.cluster_y, kernel.cluster_z};
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (grid[axis] > kMaxGrid[axis]) {
      return Invalid("kernel '", kernel.name, "' needs a grid of ", absl::StrJoin(grid, " x "),
                     " blocks at this shape, but the GPU's limit is ",
                     absl::StrJoin(kMaxGrid, " x "), "; use smaller inputs");
    }
    if (grid[axis] % cluster[axis] != 0) {
      return Invalid("kernel '", kernel.name, "' has a grid of ", absl::StrJoin(grid, " x "),
                     " blocks, which is not whole clusters of ", absl::StrJoin(cluster, " x "));
    }
  }
  return absl::OkStatus();
}

// CUlaunchConfig and CUDA_KERNEL_NODE_PARAMS name these fields alike.
template <typename Config>
Config WithDimensions(const Gpu& gpu, const schema::Kernel& kernel,
                      const std::array<int64_t, 3>& grid) {
  Config config = {};
  config.gridDimX = grid[0];
  config.gridDimY = grid[1];
  config.gridDimZ = grid[2];
  config.blockDimX = kernel.threads;
  config.blockDimY = 1;
  config.blockDimZ = 1;
  config.sharedMemBytes = SharedBytesOfLaunch(gpu, kernel, grid[0]);
  return config;
}

bool HasCluster(const schema::Kernel& kernel) {
  return kernel.cluster_x * kernel.cluster_y * kernel.cluster_z > 1;
}

CUlaunchAttribute ClusterOf(const schema::Kernel& kernel) {
  CUlaunchAttribute attribute = {};
  attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  attribute.value.clusterDim.x = kernel.cluster_x;
  attribute.value.clusterDim.y = kernel.cluster_y;
  attribute.value.clusterDim.z = kernel.cluster_z;
  return attribute;
}

CUDA_MEMCPY3D LinearCopy(int64_t to, int64_t from, int64_t bytes) {
  CUDA_MEMCPY3D copy = {};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = from;
  copy.dstDevice = to;
  copy.WidthInBytes = bytes;
  copy.Height = copy.Depth = 1;
  return copy;
}

}  // namespace

absl::Status CheckClusterFits(const Context& context, const LoadedKernel& kernel) {
  const schema::Kernel& description = *kernel.description;
  if (!HasCluster(description)) return absl::OkStatus();
  const std::array<int64_t, 3> grid = {description.cluster_x, description.cluster_y,
                                       description.cluster_z};
  CUlaunchAttribute cluster = ClusterOf(description);
  auto config = WithDimensions<CUlaunchConfig>(context.gpu(), description, grid);
  config.attrs = &cluster;
  config.numAttrs = 1;
  int clusters = 0;
  const CUresult result =
      context.driver().cuOccupancyMaxActiveClusters(&clusters, kernel.function, &config);
  if (result != CUDA_ERROR_INVALID_CLUSTER_SIZE) {
    HVM_RETURN_IF_ERROR(context.driver().Check(result, "cuOccupancyMaxActiveClusters"));
    if (clusters > 0) return absl::OkStatus();
  }
  return Unsupported("it needs clusters of ", grid[0] * grid[1] * grid[2],
                     " blocks, for which this GPU's ", context.gpu().multiprocessors,
                     " multiprocessors have no room; compile the model with --target sm_80");
}

Launcher::Launcher(const Context& context, std::span<const LoadedKernel> kernels)
    : context_(context),
      driver_(context.driver()),
      kernels_(kernels),
      has_dependent_launch_(context.gpu().architecture >= 90 &&
                            driver_.version() >= kDependentLaunchDriver) {}

absl::Status Launcher::Prepare(const Region& region) {
  if (plans_.size() > kMaxGemmPlans) plans_.clear();
  for (const Command& command : region.commands) {
    if (IsGemm(command)) HVM_RETURN_IF_ERROR(PlanOf(region, command).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<GemmPlan*> Launcher::PlanOf(const Region& region, const Command& gemm) {
  const std::span<const Argument> arguments = region.ArgumentsOf(gemm);
  const auto [n, m, batches] = gemm.grid;
  const GemmSizes sizes = {batches, m, n, arguments[kGemmK].offset};
  const auto located = [&](const absl::Status& status) {
    return Prefixed(
        absl::StrCat("a gemm of ", sizes.batches, " x ", sizes.m, " x ", sizes.n, " x ", sizes.k),
        status);
  };
  if (sizes.k < 1 || std::ranges::any_of(arguments, &Argument::is_callers)) {
    return located(
        absl::DataLossError("it is empty or uses the caller's memory; compile the model again"));
  }
  std::unique_ptr<GemmPlan>& plan = plans_[{gemm.kernel, sizes}];
  if (plan == nullptr) {
    const LoadedKernel& kernel = kernels_[gemm.kernel];
    auto made = kernel.library->Plan(*kernel.description->gemm, sizes);
    if (!made.ok()) return located(made.status());
    plan = *std::move(made);
  }
  return plan.get();
}

absl::Status Launcher::Enqueue(const Region& region, const Command& command,
                               const Command* previous, Bases bases, CUstream stream) {
  void** arguments = Pack(region, command, bases);
  if (command.is_copy()) {
    return HVM_DRIVER_CALL(driver_, cuMemcpyAsync, values_[0], values_[1], values_[2], stream);
  }
  const schema::Kernel& kernel = *kernels_[command.kernel].description;
  if (kernel.gemm) {
    HVM_ASSIGN_OR_RETURN(GemmPlan* const plan, PlanOf(region, command));
    return plan->Enqueue(values_, stream);
  }
  HVM_RETURN_IF_ERROR(CheckGrid(kernel, command.grid));

  std::array<CUlaunchAttribute, 2> attributes = {};
  auto config = WithDimensions<CUlaunchConfig>(context_.gpu(), kernel, command.grid);
  config.hStream = stream;
  config.attrs = attributes.data();
  if (HasCluster(kernel)) attributes[config.numAttrs++] = ClusterOf(kernel);
  if (StartsEarly(region, command, previous)) {
    CUlaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  const absl::Status status = HVM_DRIVER_CALL(
      driver_, cuLaunchKernelEx, &config, kernels_[command.kernel].function, arguments, nullptr);
  return status.ok() ? status : Prefixed(absl::StrCat("kernel '", kernel.name, "'"), status);
}

absl::StatusOr<Node> Launcher::AddNode(const Region& region, const Command& command,
                                       const Node& previous, Bases bases, CUgraph graph) {
  Node node = {&command};
  const size_t predecessors = previous.command == nullptr ? 0 : 1;
  if (command.is_copy()) {
    Pack(region, command, bases);
    const CUDA_MEMCPY3D copy = LinearCopy(values_[0], values_[1], values_[2]);
    HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuGraphAddMemcpyNode, &node.handle, graph,
                                        &previous.handle, predecessors, &copy, context_.handle()));
    return node;
  }
  const schema::Kernel& kernel = *kernels_[command.kernel].description;
  HVM_RETURN_IF_ERROR(CheckGrid(kernel, command.grid));
  const bool starts_early = StartsEarly(region, command, previous.command);
  const CUDA_KERNEL_NODE_PARAMS parameters = NodeParameters(region, command, bases);
  HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuGraphAddKernelNode, &node.handle, graph,
                                      &previous.handle, starts_early ? 0 : predecessors,
                                      &parameters));
  if (HasCluster(kernel)) {
    const CUlaunchAttribute cluster = ClusterOf(kernel);
    HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuGraphKernelNodeSetAttribute, node.handle,
                                        cluster.id, &cluster.value));
  }
  if (starts_early) {
    HVM_RETURN_IF_ERROR(driver_.AddProgrammaticEdge(graph, previous.handle, node.handle));
  }
  return node;
}

absl::Status Launcher::Patch(const Region& region, const Node& node, Bases bases,
                             CUgraphExec graph) {
  const CUDA_KERNEL_NODE_PARAMS parameters = NodeParameters(region, *node.command, bases);
  return HVM_DRIVER_CALL(driver_, cuGraphExecKernelNodeSetParams, graph, node.handle, &parameters);
}

bool Launcher::StartsEarly(const Region& region, const Command& launch,
                           const Command* previous) const {
  return has_dependent_launch_ && kernels_[launch.kernel].description->dependent_launch &&
         region.may_overlap && previous != nullptr && !previous->is_copy();
}

CUDA_KERNEL_NODE_PARAMS Launcher::NodeParameters(const Region& region, const Command& launch,
                                                 Bases bases) {
  const LoadedKernel& kernel = kernels_[launch.kernel];
  auto parameters =
      WithDimensions<CUDA_KERNEL_NODE_PARAMS>(context_.gpu(), *kernel.description, launch.grid);
  parameters.func = kernel.function;
  parameters.kernelParams = Pack(region, launch, bases);
  return parameters;
}

// The host is little-endian, so a pointer to an int64_t also serves for a 32-bit parameter.
void** Launcher::Pack(const Region& region, const Command& command, Bases bases) {
  values_.clear();
  for (const Argument& argument : region.ArgumentsOf(command)) {
    values_.push_back(argument.Resolve(bases));
  }
  pointers_.clear();
  for (int64_t& value : values_) pointers_.push_back(&value);
  return pointers_.data();
}

}  // namespace hvm::vm::cuda
