#include "tests/fake_cuda/gpu.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>

namespace fake_cuda {

using hvm::schema::ParameterKind;

int Architecture() {
  const char* chosen = std::getenv("HVM_FAKE_SM");
  return chosen == nullptr ? 90 : std::atoi(chosen);
}

int Multiprocessors() {
  const char* chosen = std::getenv("HVM_FAKE_MULTIPROCESSORS");
  return chosen == nullptr ? 132 : std::atoi(chosen);
}

int MaxSharedBytes() {
  const int sm = Architecture();
  return 1024 * (sm >= 90 && sm < 120 ? 227 : sm == 80 || sm == 87 ? 163 : sm > 80 ? 99 : 64);
}

Work CopyOf(const CUDA_MEMCPY2D& rows) {
  Require(rows.WidthInBytes <= rows.srcPitch && rows.WidthInBytes <= rows.dstPitch,
          "rows that overlap");
  Require(rows.Height == 1 || std::max(rows.srcPitch, rows.dstPitch) <= INT32_MAX,
          "too great a pitch");
  const auto copy = [rows] {
    for (size_t row = 0; row < rows.Height; ++row) {
      std::memcpy(reinterpret_cast<char*>(rows.dstDevice) + row * rows.dstPitch,
                  reinterpret_cast<char*>(rows.srcDevice) + row * rows.srcPitch, rows.WidthInBytes);
    }
  };
  return {.copy = copy};
}

void SetAttribute(Work& launch, CUlaunchAttributeID which, const CUlaunchAttributeValue& value) {
  Require(Architecture() >= 90, "a launch attribute before sm_90", CUDA_ERROR_NOT_SUPPORTED);
  if (which == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const unsigned blocks = value.clusterDim.x;
    Require(blocks <= launch.max_cluster_blocks && launch.grid.blocks % blocks == 0,
            "a cluster that does not suit the grid", CUDA_ERROR_INVALID_CLUSTER_SIZE);
    launch.grid.cluster_blocks = static_cast<int>(blocks);
  } else {
    Require(which == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            "a launch attribute that the fake does not know", CUDA_ERROR_NOT_SUPPORTED);
    launch.starts_early = true;
  }
}

CUgraph Gpu::CaptureOf(CUstream stream) const {
  const bool builtin = stream == nullptr || stream == CU_STREAM_LEGACY;
  return builtin ? nullptr : Get(stream).capture;
}

Work Gpu::LaunchOf(const CUlaunchConfig& config, CUfunction function, void** arguments) const {
  Work work = {.kernel = Get(function).kernel, .max_cluster_blocks = function->max_cluster_blocks};
  Require(config.gridDimY * config.gridDimZ * config.blockDimY * config.blockDimZ == 1,
          "the fake's grids and blocks have one axis", CUDA_ERROR_NOT_SUPPORTED);
  Require(config.gridDimX > 0, "an empty grid");
  Require(config.blockDimX > 0 && config.blockDimX <= 1024, "too many threads in a block");
  Require(config.sharedMemBytes <= function->max_shared_bytes, "more shared memory than allowed");
  work.grid = {.arguments = Freeze(*work.kernel, arguments),
               .blocks = config.gridDimX,
               .threads = static_cast<int>(config.blockDimX),
               .shared_bytes = config.sharedMemBytes};
  // What is added only to spread the blocks is out of bounds.
  if (const hvm::schema::Kernel& kernel = work.kernel->description(); kernel.spread_below > 0) {
    work.grid.shared_bytes = std::min<size_t>(config.sharedMemBytes, kernel.shared_bytes);
  }
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    SetAttribute(work, attribute.id, attribute.value);
  }
  return work;
}

std::vector<long> Gpu::Freeze(const Kernel& kernel, void** arguments) const {
  std::vector<long> values;
  for (const ParameterKind kind : kernel.description().parameters) {
    const void* argument = arguments[values.size()];
    values.push_back(kind == ParameterKind::kI32 ? *static_cast<const int32_t*>(argument)
                                                 : *static_cast<const long*>(argument));
  }
  return values;
}

// A driver may finish a copy of pageable memory before the call returns, but need not. With
// $HVM_FAKE_LATE_COPIES, this one does not.
void Gpu::Copy(const CUDA_MEMCPY2D& rows, CUstream stream) {
  if (memory_.Knows(rows.srcDevice) && memory_.Knows(rows.dstDevice)) {
    Enqueue(CopyOf(rows), stream);
  } else {
    Require(CaptureOf(stream) == nullptr, "a captured copy of pageable memory");
    Enqueue(CopyOf(rows), stream);
    if (std::getenv("HVM_FAKE_LATE_COPIES") == nullptr) Drain(stream, work_count_);
  }
}

void Gpu::Enqueue(Work work, CUstream stream) {
  if (CUgraph graph = CaptureOf(stream)) {
    stream->last_captured = AddNode(graph, std::move(work), {&stream->last_captured, 1});
  } else {
    work.stream = stream;
    work.serial = work_count_++;
    queue_.push_back(std::move(work));
  }
}

CUgraphNode Gpu::AddNode(CUgraph graph, Work work, std::span<const CUgraphNode> after) const {
  Require(after.size() <= 1, "the fake's graphs are chains", CUDA_ERROR_NOT_SUPPORTED);
  return &Get(graph).nodes.emplace_back(
      CUgraphNode_st{std::move(work), after.empty() ? nullptr : after.front()});
}

bool Gpu::IsIdle(CUstream stream) const {
  return std::ranges::count(queue_, stream, &Work::stream) == 0;
}

void Gpu::Drain() {
  DrainIf([](const Work&) { return true; });
}

void Gpu::Drain(CUstream stream, size_t count) {
  DrainIf([&](const Work& work) { return work.stream == stream && work.serial < count; });
}

void Gpu::DrainIf(const std::function<bool(const Work&)>& is_due) {
  for (auto next = queue_.begin();
       (next = std::find_if(next, queue_.end(), is_due)) != queue_.end();) {
    Work work = std::move(*next);
    next = queue_.erase(next);
    try {
      if (!fault_) Execute(work);
    } catch (const Failure& failure) {
      memory_.HideMapped(false);
      const std::string culprit = work.copy ? "a copy" : work.kernel->description().name;
      fault_ = {failure.result, culprit + ": " + failure.reason};
    }
  }
  if (fault_) throw *fault_;
}

void Gpu::Execute(Work& work) {
  if (work.copy) {
    work.copy();
  } else {
    const auto& kinds = work.kernel->description().parameters;
    for (size_t i = 0; i < kinds.size(); ++i) {
      const long value = work.grid.arguments[i];
      Require(kinds[i] != ParameterKind::kPointer || value == 0 || memory_.Knows(value),
              "an argument that is not in device memory", CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    work.grid.entry = work.kernel->entry();
    // Until the kernel waits, the one before may still be using the arena.
    bool hidden = work.starts_early;
    if (hidden) memory_.HideMapped(true);
    Run(work.grid, [&] {
      if (std::exchange(hidden, false)) memory_.HideMapped(false);
    });
    Require(!hidden, "it starts early and never waits", CUDA_ERROR_ILLEGAL_STATE);
  }
  Require(memory_.IsIntact(), "a write just outside a buffer", CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace fake_cuda
