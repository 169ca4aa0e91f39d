// A value's rank is fixed when it is imported, but that of x.squeeze() depends on x's sizes. Where
// a node asks such a question, the rest of the graph is imported for each answer, as the two
// branches of an "if". An answer that the rest cannot take becomes a guard instead.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

// Each doubles what follows it.
constexpr int kMaxForks = 4;

void PadToRank(ops::Yield& outputs, size_t index, int rank) {
  ir::Value*& value = outputs.values[index];
  const int padding = std::max(rank - value->rank(), 0);
  value = ops::Reshape(value, ops::Join(ir::Shape(padding, 1), value->shape()));
  outputs.padding[index] = outputs.padding[index] + padding;
}

}  // namespace

bool Scope::Decide(const ir::Dim& condition, bool usual) {
  if (condition.constant()) return condition != 0;
  if (host_ != nullptr) return host_->Decide(condition, usual);
  const auto known = std::ranges::find(decisions_, condition, &Decision::condition);
  if (known != decisions_.end()) return known->holds;
  if (answers_.empty()) throw Undecided({condition, usual});
  decisions_.push_back({condition, answers_.front()});
  answers_.pop_front();
  return decisions_.back().holds;
}

ops::Yield Scope::RunFrom(size_t first, Answers answers) {
  for (size_t node = first; node < source_->nodes.size();) {
    const size_t decided = decisions_.size();
    answers_ = answers;
    try {
      ImportNode(source_->nodes[node]);
      answers.clear();
      ++node;
    } catch (const Undecided& question) {
      if (host_ != nullptr || is_trial_) throw;
      decisions_.resize(decided);
      if (std::optional<ops::Yield> outputs = Fork(node, answers, question.usual)) return *outputs;
    }
  }
  return Outputs();
}

Scope Scope::Case(ops::Region& region) {
  Scope scope = Nested(*source_, &region);
  scope.forks_ = forks_ + 1;
  return scope;
}

// Why the graph is invalid with these answers, as far as the next question shows.
std::optional<std::string> Scope::Objection(size_t node, const Answers& answers) {
  ops::Region region(*graph_, "trial");
  Scope trial = Case(region);
  trial.is_trial_ = true;
  try {
    trial.RunFrom(node, answers);
  } catch (const Undecided&) {
    return std::nullopt;
  } catch (const ir::GraphError& error) {
    return error.what();
  }
  return std::nullopt;
}

// Gives the outputs if both answers are possible. If not, adds the one that is to `answers`.
std::optional<ops::Yield> Scope::Fork(size_t node, Answers& answers, const Decision& usual) {
  const auto with = [&](bool answer) {
    Answers all = answers;
    all.push_back(answer);
    return all;
  };
  const auto settle = [&](bool answer, const std::string& reason) {
    graph_->RequireEqual(
        usual.condition, answer ? 1 : 0,
        absl::StrCat("these sizes would change the rank of its result, and ", reason));
    answers.push_back(answer);
    return std::nullopt;
  };
  for (const bool answer : {!usual.holds, usual.holds}) {
    if (const auto reason = Objection(node, with(answer)))
      return settle(!answer, "then " + *reason);
  }
  if (forks_ == kMaxForks) return settle(usual.holds, "too many ranks vary already");

  Count(source_->nodes.size() - node);
  ops::Region then_region(*graph_, "then");
  ops::Region else_region(*graph_, "else");
  ops::Yield cases[2];
  for (const bool answer : {!usual.holds, usual.holds}) {
    try {
      cases[answer] = Case(answer ? then_region : else_region).RunFrom(node, with(answer));
    } catch (const ir::GraphError& error) {
      return settle(!answer, absl::StrCat("then ", error.what()));
    }
  }
  for (size_t i = 0; i < cases[0].values.size(); ++i) {
    const auto [least, most] =
        std::minmax({cases[0].values[i]->rank(), cases[1].values[i]->rank()});
    if (Held(cases[0].values[i]) || (least != most && source_ != &importer_.model.graph)) {
      return settle(usual.holds, "a subgraph's outputs must not vary so");
    }
    for (ops::Yield& outputs : cases) PadToRank(outputs, i, most);
  }
  return ops::If(*graph_, usual.condition, then_region, cases[1], else_region, cases[0]);
}

}  // namespace hvm::onnx
