#include "compiler/tune/gemm_tuner.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/schedule.h"
#include "compiler/tune/choices.h"
#include "schema/base/status.h"
#include "vm/device/cuda/gemm_library.h"

namespace hvm::tune {
namespace {

using schedule::cuda::GemmRecipe;
using schedule::cuda::Point;

constexpr int kAlgorithmsPerSearchSpace = 4;

// A matmul that cuBLASLt could take.
struct Challenge {
  std::unique_ptr<const fusion::Fused> fused;  // The others refer to it.
  GemmRecipe recipe;
  schedule::cuda::Space space;
  Entrant entrant;  // With no algorithm. Our kernels in it are the same for all.

  Entrant With(const schema::GemmAlgorithm& algorithm) const {
    Entrant copy = entrant;
    for (codegen::Launch& launch : copy.launches) {
      if (launch.kernel.gemm) launch.kernel.gemm->hint = algorithm;
    }
    return copy;
  }
};

std::vector<Challenge> FindChallenges(const std::vector<fusion::Group>& groups,
                                      const schedule::Target& target) {
  std::vector<Challenge> challenges;
  std::set<std::vector<std::string>> seen;
  for (const fusion::Group& group : groups) {
    auto fused = std::make_unique<const fusion::Fused>(group);
    const std::optional<GemmRecipe> recipe = GemmRecipe::For(*fused, target);
    if (!recipe) continue;
    schedule::cuda::Space space = schedule::cuda::SpaceOf(*fused, target).value();
    std::vector<std::string> keys;
    for (const Point& point : Points(space)) keys.push_back(recipe->KeyAt(point));
    if (!seen.insert(keys).second) continue;
    codegen::Schedule schedule;
    Entrant entrant = {.launches = recipe->Build({}, schedule)};
    entrant.scratch_bytes = schedule.scratch_bytes;
    challenges.push_back({std::move(fused), *recipe, std::move(space), std::move(entrant)});
  }
  return challenges;
}

struct GemmTuner {
  const schedule::Target& target;
  const toolchain::Toolchain& toolchain;
  const toolchain::KernelCache& cache;
  const Options& options;
  const TestBed::Setup& setup;
  const vm::cuda::GemmLibrary& library;
  Records& records;

  // Goes up from the smallest point, and stops at one that rules the library out.
  absl::Status Tune(const Challenge& challenge) const {
    for (const Point& point : Points(challenge.space)) {
      const Record* ours = records.Find(schedule::cuda::Key(*challenge.fused, target, point));
      if (ours == nullptr) break;
      const Record blank = {
          challenge.recipe.KeyAt(point), Record::kNoAlgorithm, INFINITY, options.search_space,
          DigestOf(challenge.entrant, {ours->digest, absl::StrCat(library.version())})};
      const Record* known = records.Find(blank.key);
      if (known == nullptr || known->digest != blank.digest ||
          known->search_space < blank.search_space) {
        HVM_RETURN_IF_ERROR(Race(challenge, point, *ours, blank));
      }
      if (RulesOutGemm(*records.Find(blank.key), *ours)) break;
    }
    return absl::OkStatus();
  }

  // Records both sides' times, so that they come from one bed.
  absl::Status Race(const Challenge& challenge, const Point& point, Record ours,
                    Record best) const {
    HVM_ASSIGN_OR_RETURN(const Entrant champion, Champion(challenge, point, ours.candidate));
    // One that does the work of the norm before it too is not on the same problem.
    if (champion.launches.front().absorbs_offer) return records.Add(best);
    const std::vector<schema::GemmAlgorithm> algorithms = Propose(challenge, point, best);
    if (algorithms.empty()) return records.Add(best);
    std::vector<Entrant> rivals;
    for (const schema::GemmAlgorithm& algorithm : algorithms) {
      rivals.push_back(challenge.With(algorithm));
    }
    std::vector<const Entrant*> all = {&champion};
    for (const Entrant& rival : rivals) all.push_back(&rival);
    HVM_ASSIGN_OR_RETURN(const std::unique_ptr<TestBed> bed,
                         TestBed::Create(setup, all, challenge.fused->output(), point));
    HVM_ASSIGN_OR_RETURN(const std::vector<float> answer, bed->Sample(champion));

    const Entrant* fastest = nullptr;
    for (size_t i = 0; i < rivals.size(); ++i) {
      const std::string name = schedule::cuda::NameOf(algorithms[i]);
      const absl::StatusOr<double> microseconds = CheckAndTime(*bed, rivals[i], answer);
      if (!microseconds.ok()) {
        Drop(name, best, microseconds.status());
        continue;
      }
      if (options.log) {
        options.log(false, absl::StrFormat("%s\t%s\t%.2f us", best.key, name, *microseconds));
      }
      if (*microseconds >= best.microseconds) continue;
      fastest = &rivals[i];
      best.candidate = name;
      best.microseconds = *microseconds;
    }
    if (fastest != nullptr) {
      HVM_ASSIGN_OR_RETURN(ours.microseconds, bed->Time(champion, TestBed::kFinalTrials));
      HVM_ASSIGN_OR_RETURN(best.microseconds, bed->Time(*fastest, TestBed::kFinalTrials));
      HVM_RETURN_IF_ERROR(records.Add(ours));
    }
    return records.Add(best);
  }

  // What would run instead: the recorded candidate if this group has it, or else the estimate's.
  absl::StatusOr<Entrant> Champion(const Challenge& challenge, const Point& point,
                                   const std::string& name) const {
    const std::vector<schedule::cuda::Candidate> candidates = Ranked(challenge.space, point);
    const auto recorded = std::ranges::find(candidates, name, &schedule::cuda::Candidate::name);
    Entrant champion = EntrantOf(recorded != candidates.end() ? *recorded : candidates.at(0));
    CompileEntrants({&champion}, toolchain, cache);
    HVM_RETURN_IF_ERROR(champion.status);
    return champion;
  }

  std::vector<schema::GemmAlgorithm> Propose(const Challenge& challenge, const Point& point,
                                             Record& best) const {
    using schedule::cuda::At;
    const fusion::MatmulView& view = challenge.recipe.view();
    const vm::cuda::GemmSizes sizes = {At(view.batches, point), At(view.m, point),
                                       At(view.n, point), At(view.k, point)};
    if (std::min({sizes.batches, sizes.m, sizes.n}) == 0) return {};
    const auto algorithms = library.Propose(challenge.recipe.gemm(), sizes,
                                            kAlgorithmsPerSearchSpace * options.search_space);
    const absl::Status status = algorithms.ok() ? challenge.entrant.status : algorithms.status();
    if (status.ok()) return *algorithms;
    Drop("cuBLASLt", best, status);
    return {};
  }

  static absl::StatusOr<double> CheckAndTime(TestBed& bed, const Entrant& rival,
                                             const std::vector<float>& answer) {
    HVM_ASSIGN_OR_RETURN(const std::vector<float> sample, bed.Sample(rival));
    if (!Agree(answer, sample)) return absl::DataLossError("its answer is not the others'");
    return bed.Time(rival, TestBed::kFirstTrials);
  }

  // A failure that may pass, such as a lack of memory, leaves the race for the next search to redo.
  void Drop(const std::string& name, Record& best, const absl::Status& reason) const {
    if (absl::IsResourceExhausted(reason) || absl::IsInternal(reason)) best.search_space = 0;
    if (!options.log) return;
    options.log(true, absl::StrCat("dropped '", name, "' for ", best.key, ": ", reason.message()));
  }
};

}  // namespace

absl::StatusOr<bool> TuneGemms(const std::vector<fusion::Group>& groups,
                               const schedule::Target& target,
                               const toolchain::Toolchain& toolchain,
                               const toolchain::KernelCache& cache, const Options& options,
                               const Progress& progress, TestBed::Setup setup, Records& records) {
  std::vector<Challenge> challenges = FindChallenges(groups, target);
  if (challenges.empty()) return true;
  const auto library = vm::cuda::OpenGemmLibrary(options.driver_library, 0);
  if (!library.ok()) {
    if (options.log) {
      options.log(true, absl::StrCat("tuning without cuBLASLt: ", library.status().message()));
    }
    return false;
  }

  std::vector<Entrant*> entrants;
  for (Challenge& challenge : challenges) entrants.push_back(&challenge.entrant);
  CompileEntrants(entrants, toolchain, cache, [&](size_t done, size_t total) {
    progress("compiling cuBLASLt's epilogues", done, total);
  });
  setup.real_weights = true;
  const GemmTuner tuner = {target, toolchain, cache, options, setup, **library, records};
  for (size_t i = 0; i < challenges.size(); ++i) {
    progress("timing cuBLASLt", i, challenges.size());
    HVM_RETURN_IF_ERROR(tuner.Tune(challenges[i]));
  }
  return true;
}

}  // namespace hvm::tune
