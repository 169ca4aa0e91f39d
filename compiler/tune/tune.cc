#include "compiler/tune/tune.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/tune/choices.h"
#include "compiler/tune/gemm_tuner.h"
#include "compiler/tune/records.h"
#include "compiler/tune/search.h"
#include "compiler/tune/test_bed.h"
#include "schema/base/status.h"
#include "vm/device/cuda/cuda_device.h"

namespace hvm::tune {
namespace {

namespace cuda = schedule::cuda;

// Weights beyond this do not stay in an H100's L2 from one run to the next.
constexpr int64_t kCachedWeightBytes = int64_t{24} << 20;
constexpr size_t kFinalists = 4;
// A chain of one kernel tells its time among other kernels no better than this, so within it the
// cost model decides.
constexpr double kTie = 1.02;

struct Trial {
  size_t candidate;
  std::unique_ptr<Entrant> entrant;  // The test bed knows it by its address.
  std::vector<float> sample;
  double microseconds = 0;
};

struct Problem {
  std::string key;
  std::shared_ptr<const fusion::Fused> fused;  // The candidates refer to it.
  cuda::Point point;
  cuda::Examples examples;
  std::vector<cuda::Candidate> candidates;
  Search search;
  std::vector<Trial> trials;  // Of the present round. Earlier rounds' leaders come first.
  std::optional<Record> best;

  void Enter(size_t candidate) {
    trials.push_back({candidate, std::make_unique<Entrant>(EntrantOf(candidates[candidate]))});
  }
  const std::string& NameOf(const Trial& trial) const { return candidates[trial.candidate].name; }
};

int64_t WeightBytes(const std::vector<fusion::Group>& groups) {
  int64_t bytes = 0;
  for (const fusion::Group& group : groups) {
    for (const ir::Value* input : group.inputs) {
      if (input->constant && group.anchor == fusion::Anchor::kMatmul) {
        bytes += input->constant->count() * ByteSize(input->storage.dtype);
      }
    }
  }
  return bytes;
}

// The launches that make a matmul's left operand, where its group's norm is not absorbed. A norm
// short enough to be absorbed needs no scratch.
std::vector<codegen::Launch> NormLaunches(const Problem& problem, const schedule::Target& target) {
  const codegen::Schedule schedule = cuda::ScheduleGroup(*problem.fused->group().offer, target);
  const auto fits = [&](const codegen::Variant& variant) {
    return cuda::At(variant.size, problem.point) <= variant.limit;
  };
  return std::find_if(schedule.variants.begin(), schedule.variants.end() - 1, fits)->launches;
}

// Of the candidate's own kernel, whether or not a norm ran before it.
std::string OwnDigest(const Entrant& entrant) {
  return DigestOf({.status = entrant.status, .binaries = {entrant.binaries.back()}});
}

class Tuner {
 public:
  Tuner(const schedule::Target& target, const toolchain::Toolchain& toolchain,
        const toolchain::KernelCache& cache, const Options& options, const Progress& progress,
        const TestBed::Setup& setup, Records& records)
      : target_(target),
        toolchain_(toolchain),
        cache_(cache),
        options_(options),
        progress_(progress),
        setup_(setup),
        records_(records) {}

  absl::Status Run(const std::vector<fusion::Group>& groups) {
    for (const fusion::Group& group : groups) Consider(group);
    SkipRecorded();
    if (problems_.empty()) return absl::OkStatus();
    // An empty program holds the driver's context, which would otherwise be rebuilt for each race.
    HVM_ASSIGN_OR_RETURN(const auto folder, toolchain::TemporaryFolder::Create());
    HVM_ASSIGN_OR_RETURN(const schema::Container empty,
                         Bundle({}, target_.name, folder.path() + "/empty.hvm"));
    HVM_ASSIGN_OR_RETURN(const auto held, vm::cuda::Load(empty, options_.driver_library, 0));
    return RunRounds();
  }

 private:
  absl::Status RunRounds() {
    const int rounds = Search::Rounds(options_.search_space);
    const size_t count = problems_.size();
    for (int round = 0; round < rounds; ++round) {
      // The search is one stage, so that its time left can be told. In each round, a problem is one
      // step to compile and one to time.
      const auto report = [&](size_t steps) {
        progress_("tuning", (2 * count * round) + steps, 2 * count * rounds);
      };
      for (Problem& problem : problems_) EnterRound(problem, round);
      CompileTrials([&](size_t done, size_t total) { report(count * done / total); });
      for (size_t i = 0; i < count; ++i) {
        report(count + i);
        Problem& problem = problems_[i];
        if (!problem.trials.empty()) HVM_RETURN_IF_ERROR(TimeTrials(problem));
        // The first round is all of search space 1, which an interruption should not lose.
        Record best = problem.best.value();
        if (round + 1 < rounds) best.search_space = 1;
        if (round == 0 || round + 1 == rounds) HVM_RETURN_IF_ERROR(records_.Add(best));
      }
    }
    return absl::OkStatus();
  }

  void Consider(const fusion::Group& group) {
    const auto fused = std::make_shared<const fusion::Fused>(group);
    const std::optional<cuda::Space> space = cuda::SpaceOf(*fused, target_);
    if (!space || !space->is_tuned) return;
    for (const cuda::Point& point : cuda::Points(*space)) {
      Problem problem{cuda::Key(*fused, target_, point), fused, point, space->examples};
      if (!keys_.insert(problem.key).second) continue;
      problem.candidates = cuda::Ranked(*space, point);
      for (const cuda::Candidate& one : problem.candidates)
        problem.search.Add(one.name, one.microseconds);
      if (problem.candidates.size() > 1) problems_.push_back(std::move(problem));
    }
  }

  // Leaves out the problems whose winner, in a search as wide, still compiles to the same code.
  void SkipRecorded() {
    for (Problem& problem : problems_) {
      const Record* known = records_.Find(problem.key);
      if (known == nullptr || known->search_space < options_.search_space) continue;
      const auto found =
          std::ranges::find(problem.candidates, known->candidate, &cuda::Candidate::name);
      if (found != problem.candidates.end()) problem.Enter(found - problem.candidates.begin());
    }
    CompileTrials(std::bind_front(progress_, "checking tuning records"));
    std::erase_if(problems_, [&](const Problem& problem) {
      return !problem.trials.empty() &&
             OwnDigest(*problem.trials.front().entrant) == records_.Find(problem.key)->digest;
    });
  }

  void EnterRound(Problem& problem, int round) const {
    problem.trials.clear();
    const std::vector<size_t> challengers = problem.search.Next(round);
    if (challengers.empty()) return;
    for (const size_t leader : problem.search.Leaders(kFinalists)) problem.Enter(leader);
    for (const size_t challenger : challengers) problem.Enter(challenger);
    EvenOutNorms(problem);
  }

  // Beside a candidate that absorbs a norm, the others must run it too: else they would read
  // another input, and be timed on less work.
  void EvenOutNorms(Problem& problem) const {
    const auto absorbs = [](const Trial& trial) {
      return trial.entrant->launches.back().absorbs_offer;
    };
    if (std::ranges::none_of(problem.trials, absorbs)) return;
    const std::vector<codegen::Launch> norm = NormLaunches(problem, target_);
    for (Trial& trial : problem.trials) {
      std::vector<codegen::Launch>& launches = trial.entrant->launches;
      if (!absorbs(trial)) launches.insert(launches.begin(), norm.begin(), norm.end());
    }
  }

  // Problems at different points of one kernel's range share their sources.
  void CompileTrials(const toolchain::Progress& progress) {
    std::vector<Entrant*> entrants;
    for (Problem& problem : problems_) {
      for (Trial& trial : problem.trials) entrants.push_back(trial.entrant.get());
    }
    CompileEntrants(entrants, toolchain_, cache_, progress);
  }

  absl::Status TimeTrials(Problem& problem) const {
    const auto compiled = [](const Trial& trial) { return trial.entrant->status.ok(); };
    if (std::ranges::none_of(problem.trials, compiled))
      return problem.trials.front().entrant->status;
    std::vector<const Entrant*> entrants;
    for (const Trial& trial : problem.trials) {
      if (compiled(trial)) {
        entrants.push_back(trial.entrant.get());
      } else {
        Drop(problem, trial, std::string(trial.entrant->status.message()));
      }
    }
    std::erase_if(problem.trials, std::not_fn(compiled));
    HVM_ASSIGN_OR_RETURN(const std::unique_ptr<TestBed> bed,
                         TestBed::Create(setup_, entrants, problem.fused->output(), problem.point,
                                         problem.examples));
    HVM_RETURN_IF_ERROR(Check(problem, *bed));
    return Race(problem, *bed);
  }

  void Drop(const Problem& problem, const Trial& trial, const std::string& reason) const {
    if (options_.log)
      options_.log(true, absl::StrFormat("dropped '%s' for %s: %s", problem.NameOf(trial),
                                         problem.key, reason));
  }

  // The right answer is the one that most candidates give, or gave in the first round.
  absl::Status Check(Problem& problem, TestBed& bed) const {
    for (Trial& trial : problem.trials) {
      HVM_ASSIGN_OR_RETURN(trial.sample, bed.Sample(*trial.entrant));
    }
    for (const Trial& witness : problem.trials) {
      const std::vector<float> answer = witness.sample;
      const auto agrees = [&](const Trial& trial) { return Agree(answer, trial.sample); };
      const bool majority =
          2 * std::ranges::count_if(problem.trials, agrees) > std::ssize(problem.trials);
      if (!majority && !problem.best) continue;
      std::erase_if(problem.trials, [&](const Trial& trial) {
        if (agrees(trial)) return false;
        Drop(problem, trial, "its answer is not the others'");
        return true;
      });
      return absl::OkStatus();
    }
    return absl::InternalError("no majority of the candidates agree on " + problem.key);
  }

  absl::Status Race(Problem& problem, TestBed& bed) const {
    std::vector<Trial>& trials = problem.trials;
    for (Trial& trial : trials) {
      HVM_ASSIGN_OR_RETURN(trial.microseconds, bed.Time(*trial.entrant, TestBed::kFirstTrials));
      problem.search.Observe(trial.candidate, trial.microseconds);
      if (!options_.log) continue;
      options_.log(false, absl::StrFormat("%s\t%s\t%.2f us\t%.2f us estimated", problem.key,
                                          problem.NameOf(trial), trial.microseconds,
                                          problem.candidates[trial.candidate].microseconds));
    }
    std::ranges::stable_sort(trials, {}, &Trial::microseconds);
    trials.resize(std::min(trials.size(), kFinalists));
    for (Trial& trial : trials) {
      HVM_ASSIGN_OR_RETURN(trial.microseconds, bed.Time(*trial.entrant, TestBed::kFinalTrials));
    }
    const double fastest = std::ranges::min_element(trials, {}, &Trial::microseconds)->microseconds;
    std::erase_if(trials, [&](const Trial& trial) { return trial.microseconds > kTie * fastest; });
    const Trial& best = *std::ranges::min_element(trials, {}, &Trial::candidate);
    problem.best = {problem.key, problem.NameOf(best), best.microseconds, options_.search_space,
                    OwnDigest(*best.entrant)};
    return absl::OkStatus();
  }

  const schedule::Target& target_;
  const toolchain::Toolchain& toolchain_;
  const toolchain::KernelCache& cache_;
  const Options& options_;
  const Progress& progress_;
  const TestBed::Setup& setup_;
  Records& records_;
  std::set<std::string> keys_;
  std::vector<Problem> problems_;
};

}  // namespace

std::string TimedGpu(const Options& options) {
  return options.search_space == 0 ? "" : vm::cuda::GpuName(options.driver_library, 0).value_or("");
}

absl::StatusOr<std::map<std::string, std::string>> Tune(const std::vector<fusion::Group>& groups,
                                                        const schedule::Target& target,
                                                        const toolchain::Toolchain& toolchain,
                                                        const toolchain::KernelCache& cache,
                                                        const Options& options,
                                                        const Progress& progress) {
  if (options.search_space == 0) {
    if (options.records.empty()) return std::map<std::string, std::string>();
    HVM_ASSIGN_OR_RETURN(const Records records, Records::Read(options.records));
    return ChoicesFrom(records, groups, target);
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
  const TestBed::Setup setup = {target.name, options.driver_library,
                                WeightBytes(groups) > kCachedWeightBytes};
  HVM_RETURN_IF_ERROR(
      Tuner(target, toolchain, cache, options, progress, setup, records).Run(groups));
  HVM_ASSIGN_OR_RETURN(const bool has_library, TuneGemms(groups, target, toolchain, cache, options,
                                                         progress, setup, records));
  std::map<std::string, std::string> choices = ChoicesFrom(records, groups, target);
  // Earlier records must not make a file that this machine cannot run.
  if (!has_library) {
    std::erase_if(choices,
                  [](auto& choice) { return cuda::AlgorithmNamed(choice.second).has_value(); });
  }
  return choices;
}

}  // namespace hvm::tune
