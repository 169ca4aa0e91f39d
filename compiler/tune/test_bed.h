// Runs one problem's candidates on a GPU, on the same random operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/schedule/cuda/space.h"
#include "compiler/toolchain/files.h"
#include "compiler/tune/entrant.h"
#include "vm/device/device.h"

namespace hvm::tune {

class TestBed {
 public:
  // For every candidate, and then for the few that may win.
  static constexpr int kFirstTrials = 2;
  static constexpr int kFinalTrials = 8;

  struct Setup {
    std::string target;
    std::string driver_library;
    // Whether each launch of a timing reads a copy of the weights that is not in L2.
    bool cold_weights = false;
    // Whether weights are the model's own. Random ones are quicker to make, but candidates agree on
    // them only if they pack them alike.
    bool real_weights = false;
  };

  // The entrants have compiled, and outlive the bed.
  static absl::StatusOr<std::unique_ptr<TestBed>> Create(
      const Setup& setup, const std::vector<const Entrant*>& entrants, const ir::Value& output,
      schedule::cuda::Point point, schedule::cuda::Examples examples = {});

  // Gives the start, the middle and the end of the output.
  absl::StatusOr<std::vector<float>> Sample(const Entrant& entrant);
  // Microseconds for each of a chain of its runs in a graph, at best of `trials`.
  absl::StatusOr<double> Time(const Entrant& entrant, int trials);

 private:
  struct Buffer {
    vm::Memory memory;
    int64_t bytes = 0;
    int64_t copies = 1;
  };

  TestBed(Setup setup, const ir::Value& output, schedule::cuda::Point point)
      : setup_(std::move(setup)), output_(output), point_(std::move(point)) {}

  absl::StatusOr<Buffer> NewBuffer(const ir::TensorType& type, const ir::Constant* contents,
                                   bool rotated);
  absl::StatusOr<const Buffer*> BufferOf(const ir::Value& value);
  absl::StatusOr<const Buffer*> BufferOf(const codegen::Packed& packed);
  absl::StatusOr<int64_t> Resolve(const Entrant& entrant, const codegen::Argument& argument,
                                  int64_t turn);
  absl::StatusOr<vm::Region> Chain(const Entrant& entrant, int64_t length);
  absl::StatusOr<double> TimeChain(const Entrant& entrant, int64_t length, int trials);

  Setup setup_;
  const ir::Value& output_;
  schedule::cuda::Point point_;
  schedule::cuda::Examples examples_;
  std::optional<toolchain::TemporaryFolder> folder_;
  std::optional<schema::Container> file_;
  std::unique_ptr<vm::Device> device_;
  std::unique_ptr<vm::Queue> queue_;
  std::shared_ptr<int32_t> status_;
  std::map<const Entrant*, int> first_kernel_;
  std::map<std::pair<const ir::Value*, std::string>, Buffer> buffers_;  // By value and packed form.
  std::map<std::pair<int, int64_t>, vm::Memory> scratch_;               // By index and size.
  std::optional<int64_t> largest_weight_copies_;
  int64_t chain_length_ = 0;  // Set by the first timing, so that all are alike.
};

// Whether two samples differ by no more than the order of a sum and rounding explain.
bool Agree(const std::vector<float>& a, const std::vector<float>& b);

}  // namespace hvm::tune
