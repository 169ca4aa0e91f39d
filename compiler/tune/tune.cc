#include "compiler/tune/tune.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "compiler/kernels/cuda/schedule.h"
#include "compiler/toolchain/build.h"
#include "compiler/toolchain/files.h"
#include "compiler/tune/records.h"
#include "compiler/tune/test_bed.h"
#include "schema/assembler.h"
#include "schema/container.h"
#include "schema/status.h"
#include "vm/device/cuda/cuda_device.h"

namespace hvm::tune {
namespace {

namespace cuda = kernels::cuda;

constexpr const char* kEntry = "candidate";
// Weights beyond this do not stay in an H100's L2 from one run to the next.
constexpr int64_t kCachedWeightBytes = int64_t{24} << 20;
// Candidates sum in different orders, and then round to as few as eight bits.
constexpr double kAgreement = 1e-2;
constexpr size_t kFinalists = 4;

struct Trial {
  std::string name;
  double cycles;
  kernels::Launch launch;
  int kernel = -1;
  std::vector<float> sample;
  double microseconds = 0;
};

struct Problem {
  std::string key;
  std::string digest;
  const ir::Value* output;
  cuda::Point point;
  std::vector<Trial> trials;
};

bool Agree(const std::vector<float>& a, const std::vector<float>& b) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] && std::isinf(a[i])) continue;
    if (std::isnan(a[i]) && std::isnan(b[i])) continue;
    error += std::pow(a[i] - b[i], 2);
    norm += std::pow(a[i], 2);
  }
  return std::isfinite(error) && error <= kAgreement * kAgreement * norm;
}

int64_t WeightBytes(const std::vector<passes::Group>& groups) {
  int64_t bytes = 0;
  for (const passes::Group& group : groups) {
    for (const ir::Value* input : group.inputs) {
      if (input->constant && group.anchor == passes::Anchor::kMatmul) {
        bytes += input->constant->count() * ByteSize(input->storage.dtype);
      }
    }
  }
  return bytes;
}

Trial Prepare(const cuda::Candidate& candidate) {
  kernels::Schedule unused;
  Trial trial{candidate.name, candidate.cycles, candidate.build(unused)};
  trial.launch.source.insert(0, absl::StrCat("#define HVM_ENTRY ", kEntry, "\n"));
  return trial;
}

std::string DigestOf(const std::string& source) {
  std::vector<std::string_view> texts = {source};
  for (const toolchain::Header& header : toolchain::IncludedBy(source))
    texts.emplace_back(header.text);
  return toolchain::Digest(texts).substr(0, 12);
}

class Tuner {
 public:
  Tuner(const kernels::Target& target, const Options& options, Records& records)
      : target_(target), options_(options), records_(records) {}

  void Consider(const passes::Group& group) {
    const codegen::Fused fused(group);
    const std::optional<cuda::Space> space = cuda::SpaceOf(fused, target_);
    if (!space) return;
    for (const cuda::Point& point : cuda::Points(*space)) {
      Problem problem{
          .key = cuda::Key(fused, target_, point), .output = &fused.output(), .point = point};
      if (!keys_.insert(problem.key).second) continue;
      std::vector<cuda::Candidate> candidates = cuda::Ranked(*space, point);
      if (candidates.size() < 2) continue;
      problem.digest = DigestOf(Prepare(candidates.front()).launch.source);
      const Record* known = records_.Find(problem.key);
      if (known != nullptr && known->digest == problem.digest &&
          known->search_space >= options_.search_space) {
        continue;
      }
      candidates.resize(std::min<size_t>(candidates.size(), options_.search_space == 1 ? 20 : 100));
      for (const cuda::Candidate& candidate : candidates)
        problem.trials.push_back(Prepare(candidate));
      problems_.push_back(std::move(problem));
    }
  }

  absl::Status Run(const toolchain::Toolchain& toolchain, const toolchain::KernelCache& cache,
                   bool cold_weights, const Progress& progress) {
    std::map<std::string, size_t> indices;
    std::vector<toolchain::Source> sources;
    for (const Problem& problem : problems_) {
      for (const Trial& trial : problem.trials) {
        if (indices.emplace(trial.launch.source, sources.size()).second) {
          sources.push_back({kEntry, trial.launch.source});
        }
      }
    }
    const std::vector<absl::StatusOr<std::string>> binaries = toolchain::CompileEach(
        toolchain, sources, cache,
        [&](size_t done, size_t total) { progress("compiling candidates", done, total); });
    HVM_ASSIGN_OR_RETURN(const auto folder, toolchain::TemporaryFolder::Create());
    for (size_t i = 0; i < problems_.size(); ++i) {
      progress("timing candidates", i, problems_.size());
      const auto binary_of = [&](const Trial& trial) -> auto& {
        return binaries[indices.at(trial.launch.source)];
      };
      HVM_ASSIGN_OR_RETURN(const schema::Container file,
                           Bundle(folder.path() + "/candidates.hvm", problems_[i], binary_of));
      HVM_ASSIGN_OR_RETURN(const auto device, vm::cuda::Load(file, options_.driver_library, 0));
      HVM_ASSIGN_OR_RETURN(TestBed bed, TestBed::Create(*device, *problems_[i].output,
                                                        problems_[i].point, cold_weights));
      HVM_RETURN_IF_ERROR(Check(problems_[i], bed));
      HVM_RETURN_IF_ERROR(Race(problems_[i], bed));
      problems_[i].trials.clear();
    }
    return absl::OkStatus();
  }

 private:
  void Drop(const Problem& problem, const Trial& trial, const std::string& reason) const {
    if (options_.log)
      options_.log(true,
                   absl::StrFormat("dropped '%s' for %s: %s", trial.name, problem.key, reason));
  }

  // A file with the candidates that compiled, for the VM to load.
  template <typename BinaryOf>
  absl::StatusOr<schema::Container> Bundle(const std::string& path, Problem& problem,
                                           const BinaryOf& binary_of) const {
    HVM_ASSIGN_OR_RETURN(schema::ContainerWriter writer, schema::ContainerWriter::Create(path));
    schema::Assembler nothing("main", {});
    nothing.Return();
    schema::Program program{.target = target_.name, .functions = {std::move(nothing).Finish()}};
    for (Trial& trial : problem.trials) {
      const absl::StatusOr<std::string>& binary = binary_of(trial);
      if (!binary.ok()) {
        Drop(problem, trial, std::string(binary.status().message()));
        continue;
      }
      trial.kernel = static_cast<int>(program.kernels.size());
      schema::Kernel& kernel = program.kernels.emplace_back(trial.launch.kernel);
      kernel.name = kEntry;
      HVM_ASSIGN_OR_RETURN(kernel.binary, writer.AddCompressed(*binary));
      HVM_ASSIGN_OR_RETURN(kernel.source, writer.AddCompressed(trial.launch.source));
      for (const auto& argument : trial.launch.arguments)
        kernel.parameters.push_back(KindOf(argument));
    }
    std::erase_if(problem.trials, [](const Trial& trial) { return trial.kernel < 0; });
    HVM_RETURN_IF_ERROR(std::move(writer).Finish({.programs = {std::move(program)}}));
    return schema::Container::Open(path);
  }

  // The right answer is the one that most candidates give.
  absl::Status Check(Problem& problem, TestBed& bed) const {
    for (Trial& trial : problem.trials) {
      HVM_ASSIGN_OR_RETURN(trial.sample, bed.Sample(trial.launch, trial.kernel));
    }
    for (const Trial& witness : problem.trials) {
      const std::vector<float> answer = witness.sample;
      const auto agrees = [&](const Trial& trial) { return Agree(answer, trial.sample); };
      if (2 * std::ranges::count_if(problem.trials, agrees) <= std::ssize(problem.trials)) continue;
      std::erase_if(problem.trials, [&](const Trial& trial) {
        if (agrees(trial)) return false;
        Drop(problem, trial, "its answer is not the others'");
        return true;
      });
      return absl::OkStatus();
    }
    return absl::InternalError("no majority of the candidates agree on " + problem.key);
  }

  absl::Status Race(Problem& problem, TestBed& bed) {
    std::vector<Trial>& trials = problem.trials;
    for (Trial& trial : trials) {
      HVM_ASSIGN_OR_RETURN(trial.microseconds, bed.Time(trial.launch, trial.kernel, 2));
      if (options_.log)
        options_.log(false, absl::StrFormat("%s\t%s\t%.2f us\t%.0f cycles estimated", problem.key,
                                            trial.name, trial.microseconds, trial.cycles));
    }
    std::ranges::stable_sort(trials, {}, &Trial::microseconds);
    trials.resize(std::min(trials.size(), kFinalists));
    for (Trial& trial : trials) {
      HVM_ASSIGN_OR_RETURN(trial.microseconds, bed.Time(trial.launch, trial.kernel, 8));
    }
    const Trial& best = *std::ranges::min_element(trials, {}, &Trial::microseconds);
    return records_.Add(
        {problem.key, best.name, best.microseconds, options_.search_space, problem.digest});
  }

  const kernels::Target& target_;
  const Options& options_;
  Records& records_;
  std::set<std::string> keys_;
  std::vector<Problem> problems_;
};

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> Tune(const std::vector<passes::Group>& groups,
                                                        const kernels::Target& target,
                                                        const toolchain::Toolchain& toolchain,
                                                        const toolchain::KernelCache& cache,
                                                        const Options& options,
                                                        const Progress& progress) {
  if (options.search_space == 0) {
    if (options.records.empty()) return std::map<std::string, std::string>();
    HVM_ASSIGN_OR_RETURN(const Records records, Records::Read(options.records));
    return records.Choices();
  }
  const absl::StatusOr<std::string> gpu = vm::cuda::GpuName(options.driver_library, 0);
  if (!gpu.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("tuning needs a GPU: ", gpu.status().message(),
                     "; use search space 0, with or without the records of another machine"));
  }
  std::string path = options.records;
  if (path.empty() && cache.directory().empty()) {
    return absl::InvalidArgumentError("tuning needs a cache directory or a file for its records");
  }
  if (path.empty()) {
    path = absl::StrCat(cache.directory(), "/tuning/",
                        absl::StrReplaceAll(*gpu, {{" ", "-"}, {"/", "-"}}), ".tsv");
  }
  HVM_ASSIGN_OR_RETURN(Records records, Records::Open(path, *gpu));
  Tuner tuner(target, options, records);
  for (const passes::Group& group : groups) tuner.Consider(group);
  HVM_RETURN_IF_ERROR(
      tuner.Run(toolchain, cache, WeightBytes(groups) > kCachedWeightBytes, progress));
  return records.Choices();
}

}  // namespace hvm::tune
