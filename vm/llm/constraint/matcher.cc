#include "vm/llm/constraint/matcher.h"

#include <algorithm>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::llm {

Matcher::Matcher(std::unique_ptr<GrammarParser> parser, Tokens tokens, MaskWorkers& workers,
                 Clock::duration patience)
    : parser_(std::move(parser)),
      tokens_(std::move(tokens)),
      workers_(workers),
      patience_(patience),
      mask_(tokens_.ordinary.size()) {}

void Matcher::Advance(std::optional<int32_t> token) {
  token_ = token;
  deadline_ = Clock::now() + patience_;
  is_ready_ = false;
  workers_.Post(parser_->grammar(), [weak = weak_from_this()] {
    if (const std::shared_ptr<Matcher> matcher = weak.lock()) matcher->Work();
  });
}

bool Matcher::Await(Clock::time_point at_least) {
  std::unique_lock lock(mutex_);
  const Clock::time_point limit = std::max(deadline_, at_least);
  if (became_ready_.wait_until(lock, limit, [&] { return is_ready(); })) return true;
  is_slow_ = true;
  return false;
}

absl::Status Matcher::FillMask() {
  if (token_) {
    place_ = tokens_.utf8.After(place_, *token_);
    HVM_RETURN_IF_ERROR(parser_->Accept(*token_));
  }
  HVM_RETURN_IF_ERROR(parser_->FillMask(mask_));
  const std::span<const int32_t> valid = tokens_.utf8.Allowed(place_);
  int32_t any = 0;
  for (size_t i = 0; i < mask_.size(); ++i) any |= mask_[i] &= tokens_.ordinary[i] & valid[i];
  must_end_ = any == 0;
  if (parser_->is_complete() && place_ == Utf8Filter::kBetweenCharacters) {
    for (const int32_t token : tokens_.ends) SetToken(mask_, token, true);
  } else if (must_end_) {
    return Invalid("the model has no token that can come next");
  }
  return absl::OkStatus();
}

void Matcher::Work() {
  try {
    status_ = FillMask();
  } catch (const std::bad_alloc&) {
    status_ = absl::Status(absl::StatusCode::kResourceExhausted, "");
  }
  const std::scoped_lock lock(mutex_);
  is_slow_ = Clock::now() > deadline_;
  is_ready_ = true;
  became_ready_.notify_one();
}

}  // namespace hvm::vm::llm
