// The state of the fake GPU. Work is only queued until the host waits, so a missing wait shows.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tests/fake_cuda/failure.h"
#include "tests/fake_cuda/grid.h"
#include "tests/fake_cuda/kernels.h"
#include "tests/fake_cuda/memory.h"

namespace fake_cuda {

// A launch or a copy, with its arguments frozen.
struct Work {
  Kernel* kernel = nullptr;
  Grid grid;
  bool starts_early = false;
  std::function<void()> copy;
  unsigned max_cluster_blocks = 0;
  CUstream stream = nullptr;
  size_t serial = 0;  // How many were queued before it, on all streams.
};

Work CopyOf(const CUDA_MEMCPY2D& rows);
void SetAttribute(Work& launch, CUlaunchAttributeID which, const CUlaunchAttributeValue& value);

}  // namespace fake_cuda

// NOLINTBEGIN(readability-identifier-naming): cuda.h declares these.
struct CUfunc_st {
  fake_cuda::Kernel* kernel;
  int64_t max_shared_bytes = 48 << 10;
  unsigned max_cluster_blocks = 8;
};
struct CUmod_st {
  CUfunc_st function;
};
struct CUgraphNode_st {
  fake_cuda::Work work;
  CUgraphNode after = nullptr;
};
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
struct CUgraphExec_st {
  CUgraph source;
  std::vector<std::pair<CUgraphNode, fake_cuda::Work>> nodes;
};
struct CUevent_st {
  bool has_timing = false;
  CUstream stream = nullptr;
  size_t work_before = 0;
};
struct CUstream_st {
  CUgraph capture = nullptr;
  CUgraphNode last_captured = nullptr;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};
// NOLINTEND(readability-identifier-naming)

namespace fake_cuda {

// From $HVM_FAKE_SM, as in 80. By default, 90.
int Architecture();
int Multiprocessors();
int MaxSharedBytes();

class Gpu {
 public:
  Memory& memory() { return memory_; }
  Kernels& kernels() { return kernels_; }
  size_t object_count() const { return objects_.size() + memory_.object_count(); }

  template <typename T>
  T* Create(T object) {
    auto owner = std::make_shared<T>(std::move(object));
    objects_[owner.get()] = owner;
    return owner.get();
  }
  template <typename T>
  T& Get(T* handle) const {
    Require(objects_.contains(handle), "a handle that is not live", CUDA_ERROR_INVALID_HANDLE);
    return *handle;
  }
  template <typename T>
  void Destroy(T* handle) {
    objects_.erase(&Get(handle));
  }

  // The graph that `stream` is being captured into, or null.
  CUgraph CaptureOf(CUstream stream) const;

  Work LaunchOf(const CUlaunchConfig& config, CUfunction function, void** arguments) const;
  std::vector<long> Freeze(const Kernel& kernel, void** arguments) const;
  void Copy(const CUDA_MEMCPY2D& rows, CUstream stream);
  void Enqueue(Work work, CUstream stream);
  CUgraphNode AddNode(CUgraph graph, Work work, std::span<const CUgraphNode> after) const;

  bool IsIdle(CUstream stream) const;
  // Does all that is queued. After a kernel has faulted, this fails until the context is released.
  void Drain();
  // The same for what `stream` has of the first `count` launches and copies that were ever queued.
  // No stream waits for another.
  void Drain(CUstream stream, size_t count);
  size_t work_count() const { return work_count_; }
  void ForgetFault() { fault_.reset(); }

 private:
  void DrainIf(const std::function<bool(const Work&)>& is_due);
  void Execute(Work& work);

  Memory memory_;
  Kernels kernels_;
  std::map<const void*, std::shared_ptr<void>> objects_;
  std::list<Work> queue_;
  size_t work_count_ = 0;
  std::optional<Failure> fault_;
};

}  // namespace fake_cuda
