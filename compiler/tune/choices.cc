#include "compiler/tune/choices.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/schedule/cuda/schedule.h"

namespace hvm::tune {
namespace {

// cuBLASLt's time over ours. It must be this much faster in the geometric mean, to be worth a file
// that needs the library and a workspace, and may be only so much slower at any one point.
constexpr double kMeanGemmRatio = 0.95;
constexpr double kWorstGemmRatio = 1.1;

// The matmuls that share a weight, or one that has none.
struct Contest {
  std::set<std::string> gemm_keys;
  bool ruled_out = false;
  double margin = 0;  // The sum over the points of the logarithm of the ratio, less the mean's.

  bool GemmWins() const { return !ruled_out && margin <= 0; }
};

void Enter(const fusion::Fused& fused, const schedule::Target& target, const Records& records,
           Contest& contest) {
  namespace cuda = schedule::cuda;
  const std::optional<cuda::GemmRecipe> recipe = cuda::GemmRecipe::For(fused, target);
  const std::optional<cuda::Space> space = cuda::SpaceOf(fused, target);
  if (!recipe || !space) {
    contest.ruled_out = true;
    return;
  }
  for (const cuda::Point& point : cuda::Points(*space)) {
    const Record* ours = records.Find(cuda::Key(fused, target, point));
    const Record* gemm = records.Find(recipe->KeyAt(point));
    if (gemm != nullptr) contest.gemm_keys.insert(gemm->key);
    if (ours == nullptr || gemm == nullptr || RulesOutGemm(*gemm, *ours)) {
      contest.ruled_out = true;
    } else {
      contest.margin += std::log(gemm->microseconds / ours->microseconds / kMeanGemmRatio);
    }
  }
}

}  // namespace

bool RulesOutGemm(const Record& gemm, const Record& ours) {
  return !schedule::cuda::AlgorithmNamed(gemm.candidate) ||
         gemm.microseconds > kWorstGemmRatio * ours.microseconds;
}

std::map<std::string, std::string> ChoicesFrom(const Records& records,
                                               const std::vector<fusion::Group>& groups,
                                               const schedule::Target& target) {
  std::map<const void*, Contest> contests;
  for (const fusion::Group& group : groups) {
    if (group.anchor != fusion::Anchor::kMatmul) continue;
    const void* weight = group.root->operands[1]->constant.get();
    Enter(fusion::Fused(group), target, records, contests[weight != nullptr ? weight : &group]);
  }

  // Different weights may share a key. One that loses it gives up its other keys too.
  std::map<std::string, std::string> choices = records.Choices();
  const auto is_chosen = [&](const std::string& key) { return choices.contains(key); };
  for (size_t before = 0; before != choices.size();) {
    before = choices.size();
    for (const auto& [weight, contest] : contests) {
      if (contest.GemmWins() && std::ranges::all_of(contest.gemm_keys, is_chosen)) continue;
      for (const std::string& key : contest.gemm_keys) choices.erase(key);
    }
  }
  return choices;
}

}  // namespace hvm::tune
