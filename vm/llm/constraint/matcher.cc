#include "vm/llm/constraint/matcher.h"

#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::llm {

MaskWorkers::MaskWorkers(int threads) {
  try {
    while (std::ssize(threads_) < threads) threads_.emplace_back(&MaskWorkers::Serve, this);
  } catch (...) {
    Stop();
    throw;
  }
}

void MaskWorkers::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void MaskWorkers::Post(std::weak_ptr<Matcher> matcher) {
  {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(matcher));
  }
  wake_.notify_one();
}

void MaskWorkers::Serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Matcher> matcher = waiting_.front().lock();
    waiting_.pop_front();
    lock.unlock();
    if (matcher != nullptr) matcher->Work();
  }
}

Matcher::Matcher(std::unique_ptr<GrammarParser> parser, Tokens tokens, MaskWorkers& workers)
    : parser_(std::move(parser)),
      tokens_(std::move(tokens)),
      workers_(workers),
      mask_(tokens_.ordinary.size()),
      status_(FillMask()) {}

void Matcher::Advance(int32_t token) {
  token_ = token;
  deadline_ = Clock::now() + kPatience;
  is_ready_ = false;
  workers_.Post(weak_from_this());
}

bool Matcher::Await() {
  std::unique_lock lock(mutex_);
  if (became_ready_.wait_until(lock, deadline_, [&] { return is_ready(); })) return true;
  is_slow_ = true;
  return false;
}

absl::Status Matcher::FillMask() {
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
    place_ = tokens_.utf8.After(place_, token_);
    status_ = parser_->Accept(token_);
    if (status_.ok()) status_ = FillMask();
  } catch (const std::bad_alloc&) {
    status_ = absl::Status(absl::StatusCode::kResourceExhausted, "");
  }
  const std::scoped_lock lock(mutex_);
  is_slow_ = Clock::now() > deadline_;
  is_ready_ = true;
  became_ready_.notify_one();
}

}  // namespace hvm::vm::llm
