#include "tools/cli/commands/bench.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/clock.h"
#include "tools/cli/files.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"
#include "tools/cli/watch/profile_json.h"
#include "tools/cli/watch/watch.h"
#include "vm/api/handles.h"

namespace hvm::cli {
namespace {

// Time for the clocks to rise, and runs for a CUDA graph to be captured and replayed.
constexpr Seconds kWarmUpTime(0.2);
constexpr size_t kWarmUpSamples = 3;
constexpr size_t kFewestSamples = 10;

// Milliseconds a run, in ascending order: at least `count` samples, over at least `duration`.
std::vector<double> Measure(Session& session, const Tensors& outputs, int queue, size_t count,
                            Seconds duration) {
  std::vector<double> samples;
  const Clock::time_point begin = Clock::now();
  while (samples.size() < count || Clock::now() - begin < duration) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < queue; ++i) {
      session.executor.EnqueueInto(session.inputs.views(), outputs.views());
    }
    session.executor.Wait();
    samples.push_back(MillisecondsSince(start) / queue);
  }
  std::ranges::sort(samples);
  return samples;
}

double Quantile(const std::vector<double>& sorted, double fraction) {
  return sorted[static_cast<size_t>(std::ceil(fraction * sorted.size())) - 1];
}

// The median time to copy all the tensors from or to ordinary host memory, on an idle device.
absl::StatusOr<double> TimeCopies(const vm::Device& device, const Tensors& tensors, bool uploads) {
  HVM_ASSIGN_OR_RETURN(const std::unique_ptr<vm::Queue> queue, device.NewQueue({}));
  std::vector<std::vector<std::byte>> on_host;
  std::vector<vm::RowCopy> copies;
  for (const Tensor& tensor : tensors) {
    HVM_ASSIGN_OR_RETURN(const int64_t bytes,
                         ByteCount(static_cast<DType>(tensor.dtype), tensor.shape));
    if (bytes == 0) continue;
    auto* on_device = static_cast<std::byte*>(tensor.data);
    const vm::RowCopy download = {on_host.emplace_back(bytes).data(), on_device, bytes};
    HVM_RETURN_IF_ERROR(queue->Copy(download));  // So that an upload changes nothing.
    copies.push_back(uploads ? vm::RowCopy{on_device, download.to, bytes} : download);
  }
  HVM_RETURN_IF_ERROR(queue->Synchronize());
  std::vector<double> samples;
  while (samples.size() < kFewestSamples) {
    const Clock::time_point start = Clock::now();
    for (const vm::RowCopy& copy : copies) HVM_RETURN_IF_ERROR(queue->Copy(copy));
    HVM_RETURN_IF_ERROR(queue->Synchronize());
    samples.push_back(MillisecondsSince(start));
  }
  return Median(samples);
}

absl::Status BenchTensors(Model model, const BenchFlags& flags, double load_ms) {
  HVM_ASSIGN_OR_RETURN(Session session, OpenSession(std::move(model), flags.session));
  const Clock::time_point start = Clock::now();
  const Tensors outputs = session.executor.Run(session.inputs.views(), HVM_DEVICE);
  const double first_run_ms = MillisecondsSince(start);
  Measure(session, outputs, flags.queue, kWarmUpSamples, kWarmUpTime);
  const std::vector<double> samples =
      Measure(session, outputs, flags.queue, kFewestSamples, Seconds(flags.seconds));
  Timing timing{.device = session.model.device(),
                .runs = std::ssize(samples) * flags.queue,
                .median_ms = Quantile(samples, 0.5),
                .p99_ms = Quantile(samples, 0.99),
                .min_ms = samples.front(),
                .load_ms = load_ms,
                .first_run_ms = first_run_ms};
  std::string text = absl::StrFormat(
      "median %.4f ms, p99 %.4f ms, fastest %.4f ms (%d runs on %s)\nload %.1f ms, first run %.2f "
      "ms",
      timing.median_ms, timing.p99_ms, timing.min_ms, timing.runs, timing.device, load_ms,
      first_run_ms);
  if (const vm::Device& device = session.model.handle()->model->device(); !device.is_host()) {
    HVM_ASSIGN_OR_RETURN(const double upload, TimeCopies(device, session.inputs, /*uploads=*/true));
    HVM_ASSIGN_OR_RETURN(const double download, TimeCopies(device, outputs, /*uploads=*/false));
    absl::StrAppendFormat(&text, ", copying the inputs in %.4f ms and the outputs out %.4f ms",
                          upload, download);
    timing.upload_ms = upload;
    timing.download_ms = download;
  }
  return ReportBench(session.model, flags, text, ToJson(timing), [&](const Model& watched) {
    Executor(watched, {.threads = flags.session.threads})
        .RunInto(session.inputs.views(), outputs.views());
  });
}

}  // namespace

absl::Status ReportBench(const Model& model, const BenchFlags& flags, const std::string& text,
                         const std::string& json, const Workload& workload) {
  if (!flags.profile) {
    absl::PrintF("%s\n", flags.json ? json : text);
    return absl::OkStatus();
  }
  HVM_ASSIGN_OR_RETURN(const Catalog catalog, CatalogOf(model));
  const std::vector<Profile> profiles = MeasureProfiles(model, catalog, workload, flags.seconds);
  absl::PrintF("%s\n", flags.json ? WithProfiles(json, profiles, catalog) : text);
  if (!flags.json) {
    for (const Profile& profile : profiles) PrintProfile(profile, catalog);
  }
  if (flags.trace.empty()) return absl::OkStatus();
  return WriteWholeFile(flags.trace, {TraceEvents(profiles, catalog)});
}

absl::Status BenchCommand(const BenchFlags& flags) {
  const Clock::time_point start = Clock::now();
  Model model = LoadModel(flags.session);
  const double load_ms = MillisecondsSince(start);
  HVM_RETURN_IF_ERROR(RequireKind(model, HVM_MODEL_DECODER, flags.decoder_flag));
  if (flags.perplexity) return BenchPerplexity(model, flags);
  if (model.kind() == HVM_MODEL_DECODER && flags.tensor_flag.empty())
    return BenchDecoder(model, flags, load_ms);
  return BenchTensors(std::move(model), flags, load_ms);
}

}  // namespace hvm::cli
