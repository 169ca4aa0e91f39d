#include "vm/device/cuda/graph.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "schema/base/status.h"

namespace hvm::vm::cuda {
namespace {

// The driver limits how a copy node's ends may change, so a copy that touches the caller's memory
// stays outside, between two graphs, as does one too wide for a row. Most regions have none and
// become a single graph.
class CudaGraph final : public Graph {
 public:
  CudaGraph(const Context& context, Launcher& launcher, Region region, Bases bases, CUstream stream)
      : context_(context),
        driver_(context.driver()),
        launcher_(launcher),
        region_(std::move(region)),
        stream_(stream),
        bases_(bases.begin(), bases.end()) {}

  absl::Status Capture(CUstream capture_stream) {
    const auto stays_outside = [&](const Command& command) {
      return command.is_copy() && (TouchesCaller(command) ||
                                   region_.ArgumentsOf(command)[2].offset > RowCopy::kMaxPitch);
    };
    std::span<const Command> rest = region_.commands;
    while (!rest.empty()) {
      const size_t count = std::ranges::find_if(rest, stays_outside) - rest.begin();
      Step& step = steps_.emplace_back(context_);
      if (count == 0) {
        step.copy = rest.data();
      } else {
        HVM_RETURN_IF_ERROR(Instantiate(rest.first(count), capture_stream, step));
      }
      rest = rest.subspan(std::max<size_t>(count, 1));
    }
    return absl::OkStatus();
  }

  absl::Status Launch(Bases bases) override {
    return context_.Enter([&]() -> absl::Status {
      HVM_RETURN_IF_ERROR(Patch(bases));
      for (const Step& step : steps_) {
        HVM_RETURN_IF_ERROR(
            step.copy != nullptr
                ? launcher_.Enqueue(region_, *step.copy, nullptr, bases, stream_)
                : HVM_DRIVER_CALL(driver_, cuGraphLaunch, step.executable.get(), stream_));
      }
      return absl::OkStatus();
    });
  }

 private:
  // A copy or a graph.
  struct Step {
    explicit Step(const Context& context) : source(context), executable(context) {}

    const Command* copy = nullptr;
    OwnedGraph source;  // Kept because its nodes name those of the executable.
    OwnedGraphExec executable;
    std::vector<Node> sites;  // The launches with an argument in the caller's memory.
  };

  bool TouchesCaller(const Command& command) const {
    return std::ranges::any_of(region_.ArgumentsOf(command), &Argument::is_callers);
  }

  // While any stream is being captured, cudaDeviceSynchronize fails in every thread of the host
  // program. So graphs are built node by node, unless they hold a gemm, which can only be captured.
  absl::Status Instantiate(std::span<const Command> commands, CUstream stream, Step& step) {
    const auto is_gemm = [&](const Command& command) { return launcher_.IsGemm(command); };
    HVM_RETURN_IF_ERROR(std::ranges::any_of(commands, is_gemm)
                            ? CaptureStream(commands, stream, step)
                            : Build(commands, step));
    return HVM_DRIVER_CALL(driver_, cuGraphInstantiateWithFlags, step.executable.out(),
                           step.source.get(), 0);
  }

  absl::Status Build(std::span<const Command> commands, Step& step) {
    HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuGraphCreate, step.source.out(), 0));
    Node last;
    for (const Command& command : commands) {
      HVM_ASSIGN_OR_RETURN(last,
                           launcher_.AddNode(region_, command, last, bases_, step.source.get()));
      if (TouchesCaller(command)) step.sites.push_back(last);
    }
    return absl::OkStatus();
  }

  absl::Status CaptureStream(std::span<const Command> commands, CUstream stream, Step& step) {
    step.sites.reserve(commands.size());  // An exception would leave the stream in its capture.
    HVM_RETURN_IF_ERROR(HVM_DRIVER_CALL(driver_, cuStreamBeginCapture, stream,
                                        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    const absl::Status status = Record(commands, stream, step);
    const absl::Status end =
        HVM_DRIVER_CALL(driver_, cuStreamEndCapture, stream, step.source.out());
    // cuBLASLt does not say that it failed only because the capture was interrupted.
    return status.ok() || absl::IsAborted(end) ? end : status;
  }

  absl::Status Record(std::span<const Command> commands, CUstream stream, Step& step) {
    const Command* previous = nullptr;
    for (const Command& command : commands) {
      HVM_RETURN_IF_ERROR(launcher_.Enqueue(region_, command, previous, bases_, stream));
      previous = &command;
      if (!TouchesCaller(command)) continue;
      HVM_ASSIGN_OR_RETURN(CUgraphNode node, driver_.LastCapturedNode(stream));
      step.sites.push_back({&command, node});
    }
    return absl::OkStatus();
  }

  absl::Status Patch(Bases bases) {
    if (!half_patched_ && std::ranges::equal(bases, bases_)) return absl::OkStatus();
    const bool patch_all = std::exchange(half_patched_, true);
    const auto moved = [&](const Argument& argument) {
      return bases[argument.slot] != bases_[argument.slot];
    };
    for (const Step& step : steps_) {
      for (const Node& site : step.sites) {
        if (!patch_all && std::ranges::none_of(region_.ArgumentsOf(*site.command), moved)) continue;
        HVM_RETURN_IF_ERROR(launcher_.Patch(region_, site, bases, step.executable.get()));
      }
    }
    std::ranges::copy(bases, bases_.begin());
    half_patched_ = false;
    return absl::OkStatus();
  }

  const Context& context_;
  const Driver& driver_;
  Launcher& launcher_;
  const Region region_;
  CUstream stream_;
  std::vector<Step> steps_;
  std::vector<int64_t> bases_;  // Those that the graphs hold, unless `half_patched_`.
  bool half_patched_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Graph>> CaptureGraph(const Context& context, Launcher& launcher,
                                                    const Region& region, Bases bases,
                                                    CUstream capture_stream, CUstream stream) {
  HVM_RETURN_IF_ERROR(launcher.Prepare(region));
  auto graph = std::make_unique<CudaGraph>(context, launcher, region, bases, stream);
  HVM_RETURN_IF_ERROR(context.Enter([&] { return graph->Capture(capture_stream); }));
  return graph;
}

}  // namespace hvm::vm::cuda
