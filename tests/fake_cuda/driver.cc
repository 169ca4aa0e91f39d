// The Driver API's entry points: those in vm/device/cuda/driver.h, checked more strictly than a
// driver would.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "tests/fake_cuda/call.h"
#include "tests/fake_cuda/control.h"
#include "tests/fake_cuda/gpu.h"

namespace fake_cuda {
namespace {

using Flags = unsigned long long;
using Physical = CUmemGenericAllocationHandle;

constexpr size_t kMemoryBytes = size_t{8} << 30;
// Little, since what is allocated must be poisoned.
constexpr size_t kFreeBytes = size_t{64} << 20;

struct Injection {
  std::string prefix;
  int64_t skipped;
  CUresult result;
};

// A driver is one for its process.
struct Driver {
  std::mutex mutex;
  Gpu gpu;
  bool is_started = false;
  int retained = 0;
  int global_captures = 0;
  std::optional<Injection> injection;
  std::string last_failed_call;
  std::map<std::string, int64_t> calls;
} driver;
thread_local int current_contexts = 0;
thread_local int captures = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local std::string last_reason;

Gpu& gpu = driver.gpu;

// For the calls that allocate, free or wait. The VM makes none within its own captures.
void RequireSafeMode() {
  const bool is_global = capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  Require(captures == 0 && !(is_global && driver.global_captures > 0),
          "a call that is not safe during a capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

// Freeing waits for the GPU, but succeeds whatever became of the kernels.
void Free(uintptr_t address) {
  RequireSafeMode();
  try {
    gpu.Drain();
  } catch (const Failure& failure) {
    last_reason = failure.reason;
  }
  gpu.memory().Free(address);
}

void RequireNoCapture(CUstream stream) {
  Require(gpu.CaptureOf(stream) == nullptr, "the stream is being captured",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

std::optional<Failure> InjectedFailure(std::string_view name) {
  auto& injection = driver.injection;
  if (!injection || !name.starts_with(injection->prefix) || injection->skipped-- > 0) return {};
  driver.last_failed_call = name;
  return Failure{std::exchange(injection, std::nullopt)->result, "it was made to fail"};
}

CUDA_MEMCPY2D Row(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return {.srcDevice = from,
          .srcPitch = bytes,
          .dstDevice = to,
          .dstPitch = bytes,
          .WidthInBytes = bytes,
          .Height = 1};
}

}  // namespace

CUresult Call(const char* name, Kind kind, const std::function<void()>& body) {
  const std::scoped_lock lock(driver.mutex);
  ++driver.calls[name];
  try {
    if (kind == Kind::kGlobal || kind == Kind::kInContext) {
      if (const std::optional<Failure> failure = InjectedFailure(name)) throw Failure(*failure);
    }
    Require(kind == Kind::kGlobal || kind == Kind::kContext || current_contexts > 0,
            "no context is current", CUDA_ERROR_INVALID_CONTEXT);
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    last_reason = failure.reason;
    return failure.result;
  }
}

Gpu& TheGpu() { return gpu; }
bool ThisThreadIsCapturing() { return captures > 0; }

void FailCall(const std::string& prefix, int64_t skipped, CUresult result) {
  const std::scoped_lock lock(driver.mutex);
  driver.injection = {prefix, skipped, result};
}

bool CancelFailure() {
  const std::scoped_lock lock(driver.mutex);
  return std::exchange(driver.injection, std::nullopt).has_value();
}

std::string LastFailedCall() {
  const std::scoped_lock lock(driver.mutex);
  return driver.last_failed_call;
}

int64_t CallCount(const std::string& prefix) {
  const std::scoped_lock lock(driver.mutex);
  int64_t total = 0;
  for (const auto& [name, count] : driver.calls) total += name.starts_with(prefix) ? count : 0;
  return total;
}

int64_t LiveObjects() {
  const std::scoped_lock lock(driver.mutex);
  return static_cast<int64_t>(gpu.object_count()) + driver.retained + current_contexts;
}

// `HVM_ENTRY_POINT(kind, name, (parameters), statements)`
#define HVM_ENTRY_POINT(kind, name, parameters, ...)                   \
  extern "C" [[gnu::visibility("default")]] CUresult name parameters { \
    return Call(__func__, Kind::kind, [&] { __VA_ARGS__; });           \
  }

extern "C" [[gnu::visibility("default")]] CUresult cuGetErrorString(CUresult, const char** text) {
  *text = last_reason.c_str();
  return CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-identifier-naming)
// clang-format off

// ---- The device and its context

HVM_ENTRY_POINT(kGlobal, cuInit, (unsigned flags),
  Require(flags == 0, "flags");
  driver.is_started = true)
HVM_ENTRY_POINT(kGlobal, cuDriverGetVersion, (int* version), *version = CUDA_VERSION)
HVM_ENTRY_POINT(kGlobal, cuDeviceGetCount, (int* count), *count = 1)
HVM_ENTRY_POINT(kGlobal, cuDeviceGet, (CUdevice* device, int index),
  Require(driver.is_started, "cuInit was not called", CUDA_ERROR_NOT_INITIALIZED);
  Require(index == 0, "no such device", CUDA_ERROR_INVALID_DEVICE);
  *device = index)
HVM_ENTRY_POINT(kGlobal, cuDeviceGetName, (char* name, int capacity, CUdevice),
  name[std::string_view("Fake GPU").copy(name, capacity - 1)] = 0)
HVM_ENTRY_POINT(kGlobal, cuDeviceTotalMem, (size_t* bytes, CUdevice), *bytes = kMemoryBytes)
HVM_ENTRY_POINT(kGlobal, cuDeviceGetAttribute, (int* value, CUdevice_attribute which, CUdevice),
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, Architecture() / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, Architecture() % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, Multiprocessors()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MaxSharedBytes()}};
  Require(known.contains(which), "an attribute that the fake does not know");
  *value = known.at(which))

HVM_ENTRY_POINT(kGlobal, cuDevicePrimaryCtxRetain, (CUcontext* context, CUdevice),
  *context = reinterpret_cast<CUcontext>(&driver);
  ++driver.retained)
HVM_ENTRY_POINT(kContext, cuDevicePrimaryCtxRelease, (CUdevice),
  Require(driver.retained > 0, "the context is not retained", CUDA_ERROR_INVALID_CONTEXT);
  if (--driver.retained == 0) gpu.ForgetFault())
HVM_ENTRY_POINT(kContext, cuCtxPushCurrent, (CUcontext),
  Require(driver.retained > 0, "the context was released", CUDA_ERROR_INVALID_CONTEXT);
  ++current_contexts)
HVM_ENTRY_POINT(kFree, cuCtxPopCurrent, (CUcontext*), --current_contexts)

// ---- Kernels. A module holds one, which has the module's address.

HVM_ENTRY_POINT(kInContext, cuModuleLoadData, (CUmodule* module, const void* image),
  Require(std::getenv("HVM_FAKE_PTX_ONLY") == nullptr ||
          std::strncmp(static_cast<const char*>(image), "\177ELF", 4) != 0,
          "a cubin for another GPU", CUDA_ERROR_NO_BINARY_FOR_GPU);
  *module = gpu.Create(CUmod_st{{&gpu.kernels().Find(static_cast<const char*>(image))}}))
HVM_ENTRY_POINT(kFree, cuModuleUnload, (CUmodule module), gpu.Destroy(module))
HVM_ENTRY_POINT(kInContext, cuModuleGetFunction, (CUfunction* found, CUmodule in, const char* name),
  *found = &gpu.Get(in).function;
  Require((*found)->kernel->description().name == name, "no such kernel", CUDA_ERROR_NOT_FOUND))
HVM_ENTRY_POINT(kInContext, cuFuncSetAttribute, (CUfunction of, CUfunction_attribute which, int to),
  if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    gpu.Get(of).max_cluster_blocks = 16;
  } else {
    Require(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && to <= MaxSharedBytes(),
            "an attribute that the GPU does not allow");
    gpu.Get(of).max_shared_bytes = to;
  })
HVM_ENTRY_POINT(kInContext, cuOccupancyMaxActiveClusters,
                (int* clusters, CUfunction of, const CUlaunchConfig* config),
  Require(config->numAttrs == 1 && config->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION &&
          config->sharedMemBytes <= gpu.Get(of).max_shared_bytes, "not a launch of clusters");
  const unsigned blocks = config->attrs->value.clusterDim.x;
  Require(blocks <= of->max_cluster_blocks, "too large a cluster", CUDA_ERROR_INVALID_CLUSTER_SIZE);
  *clusters = Multiprocessors() / blocks)

// ---- Memory

HVM_ENTRY_POINT(kInContext, cuMemGetInfo, (size_t* free, size_t* total),
  *free = kFreeBytes;
  *total = kMemoryBytes)
HVM_ENTRY_POINT(kInContext, cuMemAlloc, (CUdeviceptr* address, size_t bytes),
  RequireSafeMode();
  Require(bytes <= kMemoryBytes, "out of memory", CUDA_ERROR_OUT_OF_MEMORY);
  *address = gpu.memory().Allocate(bytes))
HVM_ENTRY_POINT(kFree, cuMemFree, (CUdeviceptr address), Free(address))
HVM_ENTRY_POINT(kInContext, cuMemHostAlloc, (void** address, size_t bytes, unsigned),
  RequireSafeMode();
  *address = reinterpret_cast<void*>(gpu.memory().Allocate(bytes)))
HVM_ENTRY_POINT(kFree, cuMemFreeHost, (void* address), Free(reinterpret_cast<uintptr_t>(address)))
HVM_ENTRY_POINT(kInContext, cuPointerGetAttribute, (void* to, CUpointer_attribute, CUdeviceptr of),
  Require(gpu.memory().Knows(of), "not device memory");
  *static_cast<CUdeviceptr*>(to) = of)

HVM_ENTRY_POINT(kInContext, cuMemGetAllocationGranularity,
                (size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
  *bytes = PageBytes())
HVM_ENTRY_POINT(kInContext, cuMemAddressReserve,
                (CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr, Flags),
  *address = gpu.memory().Reserve(bytes))
HVM_ENTRY_POINT(kFree, cuMemAddressFree, (CUdeviceptr address, size_t),
  gpu.memory().Unreserve(address))
HVM_ENTRY_POINT(kInContext, cuMemCreate,
                (Physical* memory, size_t bytes, const CUmemAllocationProp*, Flags),
  Require(bytes % PageBytes() == 0, "not whole granules");
  *memory = reinterpret_cast<Physical>(gpu.Create(bytes)))
HVM_ENTRY_POINT(kFree, cuMemRelease, (Physical memory),
  gpu.Destroy(reinterpret_cast<size_t*>(memory)))
HVM_ENTRY_POINT(kInContext, cuMemMap, (CUdeviceptr at, size_t bytes, size_t, Physical memory, Flags),
  Require(gpu.Get(reinterpret_cast<size_t*>(memory)) == bytes, "not the whole allocation");
  gpu.memory().Map(at, bytes))
HVM_ENTRY_POINT(kFree, cuMemUnmap, (CUdeviceptr at, size_t bytes), gpu.memory().Unmap(at, bytes))
HVM_ENTRY_POINT(kInContext, cuMemSetAccess,
                (CUdeviceptr at, size_t bytes, const CUmemAccessDesc*, size_t),
  gpu.memory().Grant(at, bytes))

// ---- Streams

HVM_ENTRY_POINT(kInContext, cuStreamCreate, (CUstream* stream, unsigned),
  *stream = gpu.Create(CUstream_st{}))
HVM_ENTRY_POINT(kFree, cuStreamDestroy, (CUstream stream),
  RequireNoCapture(stream);
  gpu.Destroy(stream))
HVM_ENTRY_POINT(kInContext, cuStreamSynchronize, (CUstream stream),
  RequireNoCapture(stream);
  RequireSafeMode();
  gpu.Drain(stream, gpu.work_count()))
HVM_ENTRY_POINT(kInContext, cuStreamQuery, (CUstream stream),
  RequireNoCapture(stream);
  RequireSafeMode();
  const bool was_idle = gpu.IsIdle(stream);
  gpu.Drain(stream, gpu.work_count());
  Require(was_idle, "still running", CUDA_ERROR_NOT_READY))

HVM_ENTRY_POINT(kInContext, cuEventCreate, (CUevent* event, unsigned flags),
  *event = gpu.Create(CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0}))
HVM_ENTRY_POINT(kFree, cuEventDestroy, (CUevent event), gpu.Destroy(event))
HVM_ENTRY_POINT(kInContext, cuEventRecord, (CUevent event, CUstream stream),
  RequireNoCapture(stream);
  gpu.Get(event).stream = stream;
  event->work_before = gpu.work_count())
HVM_ENTRY_POINT(kInContext, cuEventSynchronize, (CUevent event),
  RequireSafeMode();
  gpu.Drain(gpu.Get(event).stream, event->work_before))
// By this clock, a launch or a copy takes 2 microseconds, and a pair of events adds 5.
HVM_ENTRY_POINT(kInContext, cuEventElapsedTime, (float* milliseconds, CUevent start, CUevent end),
  Require(gpu.Get(start).has_timing && gpu.Get(end).has_timing, "an event without timing",
          CUDA_ERROR_INVALID_HANDLE);
  *milliseconds = 0.005F + 0.002F * (gpu.Get(end).work_before - gpu.Get(start).work_before))

HVM_ENTRY_POINT(kInContext, cuMemcpy2DAsync, (const CUDA_MEMCPY2D* rows, CUstream stream),
  gpu.Copy(*rows, stream))
HVM_ENTRY_POINT(kInContext, cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t n, CUstream on),
  gpu.Copy(Row(to, from, n), on))
HVM_ENTRY_POINT(kInContext, cuLaunchKernelEx,
                (const CUlaunchConfig* config, CUfunction function, void** arguments, void**),
  gpu.Enqueue(gpu.LaunchOf(*config, function, arguments), config->hStream))

// ---- Graphs

HVM_ENTRY_POINT(kContext, cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode* mode),
  std::swap(*mode, capture_mode))
HVM_ENTRY_POINT(kInContext, cuStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode),
  RequireNoCapture(stream);
  // The VM's threads are relaxed, and a host program's are not.
  Require(mode != CU_STREAM_CAPTURE_MODE_GLOBAL || capture_mode == mode,
          "a capture that hinders other threads");
  gpu.Get(stream) = {.capture = gpu.Create(CUgraph_st{}), .mode = mode};
  driver.global_captures += mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  ++captures)
HVM_ENTRY_POINT(kInContext, cuStreamGetCaptureInfo_v3,
                (CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*, CUgraph*,
                 const CUgraphNode** last, const CUgraphEdgeData**, size_t* count),
  *status = gpu.CaptureOf(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  *last = &stream->last_captured;
  *count = stream->last_captured == nullptr ? 0 : 1)
// The capture ends even if the call fails.
HVM_ENTRY_POINT(kFree, cuStreamEndCapture, (CUstream stream, CUgraph* graph),
  Require(gpu.CaptureOf(stream) != nullptr, "no capture", CUDA_ERROR_ILLEGAL_STATE);
  --captures;
  driver.global_captures -= stream->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUgraph captured = std::exchange(*stream, {}).capture;
  if (const std::optional<Failure> failure = InjectedFailure("cuStreamEndCapture")) {
    gpu.Destroy(captured);
    throw Failure(*failure);
  }
  *graph = captured)

HVM_ENTRY_POINT(kInContext, cuGraphCreate, (CUgraph* graph, unsigned),
  *graph = gpu.Create(CUgraph_st{}))
HVM_ENTRY_POINT(kInContext, cuGraphAddKernelNode,
                (CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                 const CUDA_KERNEL_NODE_PARAMS* of),
  const CUlaunchConfig config = {of->gridDimX, of->gridDimY, of->gridDimZ, of->blockDimX,
                                 of->blockDimY, of->blockDimZ, of->sharedMemBytes};
  *node = gpu.AddNode(graph, gpu.LaunchOf(config, of->func, of->kernelParams), {after, count}))
HVM_ENTRY_POINT(kInContext, cuGraphAddMemcpyNode,
                (CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                 const CUDA_MEMCPY3D* of, CUcontext),
  Require(of->Height == 1 && of->Depth == 1 && gpu.memory().Knows(of->srcDevice) &&
          gpu.memory().Knows(of->dstDevice), "not one row of device memory");
  *node = gpu.AddNode(graph, CopyOf(Row(of->dstDevice, of->srcDevice, of->WidthInBytes)),
                      {after, count}))
HVM_ENTRY_POINT(kInContext, cuGraphKernelNodeSetAttribute,
                (CUgraphNode node, CUkernelNodeAttrID which, const CUkernelNodeAttrValue* value),
  Require(which == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, "an attribute that is not a node's");
  SetAttribute(node->work, which, *value))
HVM_ENTRY_POINT(kInContext, cuGraphAddDependencies_v2,
                (CUgraph, const CUgraphNode* from, const CUgraphNode* to,
                 const CUgraphEdgeData* edge, size_t count),
  Require(count == 1 && edge->from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC &&
          edge->to_port == 0 && edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
          (*from)->work.kernel != nullptr && (*to)->work.kernel != nullptr,
          "not a programmatic edge between kernels");
  SetAttribute((*to)->work, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {});
  (*to)->after = *from)
HVM_ENTRY_POINT(kFree, cuGraphDestroy, (CUgraph graph), gpu.Destroy(graph))

HVM_ENTRY_POINT(kInContext, cuGraphInstantiateWithFlags, (CUgraphExec* made, CUgraph graph, Flags),
  CUgraphExec_st executable = {graph};
  for (CUgraphNode_st& node : gpu.Get(graph).nodes) {
    Require(executable.nodes.empty() || node.after == executable.nodes.back().first,
            "a node that does not wait for the one before");
    executable.nodes.emplace_back(&node, node.work);
  }
  *made = gpu.Create(std::move(executable)))
HVM_ENTRY_POINT(kFree, cuGraphExecDestroy, (CUgraphExec graph), gpu.Destroy(graph))
HVM_ENTRY_POINT(kInContext, cuGraphLaunch, (CUgraphExec graph, CUstream stream),
  RequireNoCapture(stream);
  for (const auto& [node, work] : gpu.Get(graph).nodes) gpu.Enqueue(work, stream))
HVM_ENTRY_POINT(kInContext, cuGraphExecKernelNodeSetParams,
                (CUgraphExec graph, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* to),
  gpu.Get(gpu.Get(graph).source);
  const auto found = std::ranges::find(graph->nodes, node, &std::pair<CUgraphNode, Work>::first);
  Require(found != graph->nodes.end() && found->second.kernel == gpu.Get(to->func).kernel,
          "not that kernel's node");
  found->second.grid.blocks = to->gridDimX;
  found->second.grid.arguments = gpu.Freeze(*found->second.kernel, to->kernelParams))

// clang-format on
// NOLINTEND(readability-identifier-naming)

}  // namespace fake_cuda
