// Runs one problem's candidates on a GPU, on the same random operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/kernels/cuda/space.h"
#include "vm/device/device.h"

namespace hvm::tune {

class TestBed {
 public:
  // With `cold_weights`, each launch of a timing reads a copy of the weights that is not in L2.
  static absl::StatusOr<TestBed> Create(const vm::Device& device, const ir::Value& output,
                                        kernels::cuda::Point point, bool cold_weights);

  // `kernel` is the index of the launch's kernel in the device's program.
  // Gives the start, the middle and the end of the output.
  absl::StatusOr<std::vector<float>> Sample(const kernels::Launch& launch, int kernel);
  // Microseconds for each of a chain of launches in a graph, at best of `trials`.
  absl::StatusOr<double> Time(const kernels::Launch& launch, int kernel, int trials);

 private:
  struct Buffer {
    vm::Memory memory;
    int64_t bytes = 0;
    int64_t copies = 1;
  };

  TestBed(const vm::Device& device, const ir::Value& output, kernels::cuda::Point point)
      : device_(device), output_(output), point_(std::move(point)) {}

  absl::StatusOr<const Buffer*> BufferOf(const ir::Value& value, DType dtype,
                                         const ir::Shape& shape, bool rotated);
  absl::StatusOr<int64_t> Resolve(const kernels::Argument& argument, int64_t turn);
  absl::StatusOr<vm::Region> Chain(const kernels::Launch& launch, int kernel, int64_t length);
  absl::StatusOr<double> TimeChain(const vm::Region& region, int trials);

  const vm::Device& device_;
  const ir::Value& output_;
  kernels::cuda::Point point_;
  bool cold_weights_ = false;
  std::unique_ptr<vm::Queue> queue_;
  std::shared_ptr<int32_t> status_;
  std::map<const ir::Value*, Buffer> buffers_;
  int64_t chain_length_ = 0;  // Set by the first timing, so that all are alike.
};

}  // namespace hvm::tune
