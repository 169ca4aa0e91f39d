#include "compiler/lower/segments.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>

#include "absl/strings/str_cat.h"
#include "compiler/toolchain/build.h"
#include "schema/base/status.h"

namespace hvm::lower {
namespace {

int64_t ByteCount(const ir::Constant& constant) {
  return constant.count() * ByteSize(constant.type().dtype);
}

// Gives the constants' bytes in order, while other threads compute the next few.
class ReadAhead {
 public:
  explicit ReadAhead(const std::vector<ir::ConstantPtr>& constants) : constants_(constants) {}

  ir::Bytes Next() {
    while (started_ < constants_.size() &&
           (pending_.empty() || HasRoomFor(*constants_[started_]))) {
      const ir::Constant& constant = *constants_[started_++];
      pending_bytes_ += ByteCount(constant);
      const auto policy =
          ByteCount(constant) < kLeastBytesForThread ? std::launch::deferred : std::launch::async;
      pending_.push_back(std::async(policy, &ir::Constant::Read, &constant));
    }
    pending_bytes_ -= ByteCount(*constants_[started_ - pending_.size()]);
    std::future<ir::Bytes> first = std::move(pending_.front());
    pending_.pop_front();
    return first.get();
  }

 private:
  static constexpr size_t kMostPending = 12;
  static constexpr int64_t kMostPendingBytes = int64_t{768} << 20;
  static constexpr int64_t kLeastBytesForThread = int64_t{64} << 10;

  bool HasRoomFor(const ir::Constant& constant) const {
    return pending_.size() < kMostPending &&
           pending_bytes_ + ByteCount(constant) <= kMostPendingBytes;
  }

  const std::vector<ir::ConstantPtr>& constants_;
  size_t started_ = 0;
  std::deque<std::future<ir::Bytes>> pending_;
  int64_t pending_bytes_ = 0;
};

absl::Status WriteKernels(const std::vector<toolchain::Source>& sources,
                          const std::vector<std::string>& binaries, schema::Program& program,
                          schema::ContainerWriter& file) {
  std::vector<schema::SegmentId> segments;
  std::vector<schema::SegmentId> ptx;
  for (std::string_view binary : binaries) {
    if (program.ptx_driver != 0) {
      const size_t end = binary.rfind('\0');
      HVM_ASSIGN_OR_RETURN(ptx.emplace_back(), file.AddCompressed(binary.substr(end + 1)));
      binary = binary.substr(0, end);
    }
    HVM_ASSIGN_OR_RETURN(segments.emplace_back(), file.AddCompressed(binary));
  }
  for (schema::Kernel& kernel : program.kernels) {
    if (kernel.gemm) continue;
    const auto source = std::ranges::find(sources, kernel.name, &toolchain::Source::name);
    kernel.binary = segments[segments.size() == 1 ? 0 : source - sources.begin()];
    if (!ptx.empty()) kernel.ptx = ptx[source - sources.begin()];
    HVM_ASSIGN_OR_RETURN(kernel.source, file.AddCompressed(source->text));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<schema::Program> WriteSegments(const Lowered& lowered,
                                              const toolchain::Toolchain& toolchain,
                                              const toolchain::KernelCache& cache,
                                              const Progress& progress,
                                              schema::ContainerWriter& file) {
  schema::Program program = lowered.program;
  program.ptx_driver = toolchain.ptx_driver();
  const std::shared_future<absl::StatusOr<std::vector<std::string>>> binaries =
      std::async(std::launch::async, [&] {
        const std::string stage = absl::StrCat("compiling ", lowered.program.target, " kernels");
        return toolchain::Build(toolchain, lowered.sources, cache,
                                [&](size_t done, size_t total) { progress(stage, done, total); });
      });

  ReadAhead weights(lowered.weights);
  for (size_t i = 0; i < program.weights.size(); ++i) {
    schema::Weight& weight = program.weights[i];
    try {
      HVM_ASSIGN_OR_RETURN(weight.data, file.AddMapped(weights.Next().span));
    } catch (const ir::GraphError& error) {
      return absl::InvalidArgumentError(absl::StrCat("weight '", weight.name, "': ", error.what()));
    }
    // Until the kernels are compiled, the progress to report is theirs.
    if (binaries.wait_for(std::chrono::seconds(0)) != std::future_status::ready) continue;
    HVM_RETURN_IF_ERROR(binaries.get().status());
    progress("writing weights", i + 1, program.weights.size());
  }

  HVM_RETURN_IF_ERROR(binaries.get().status());
  HVM_RETURN_IF_ERROR(WriteKernels(lowered.sources, *binaries.get(), program, file));
  return program;
}

}  // namespace hvm::lower
