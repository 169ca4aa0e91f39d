// The input's parts are "METHOD PATH", the body, header lines, and what the model will say. The
// request goes through the router to real generators and executors, with no socket.
#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "schema/base/json.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/stand_ins.h"
#include "tests/fuzz/target.h"
#include "tools/server/router.h"

namespace hvm::fuzz {
namespace {

using server::HttpRequest;
using server::HttpResponse;
using server::Status;

class Client final : public server::Exchange {
 public:
  explicit Client(HttpRequest request) : request_(std::move(request)) {}

  // Does the work of the server's thread. Gives nothing if the client left part of the way through.
  std::optional<HttpResponse> Await() {
    const size_t patience = request_.Header("x-leave").empty() ? SIZE_MAX : 1;
    std::function<void()> follower;
    std::unique_lock lock(mutex_);
    while (!is_over_ && response_.body.size() < patience) {
      changed_.wait(lock, [&] { return is_over_ || is_awake_; });
      if (follower_) follower = std::exchange(follower_, nullptr);
      if (!std::exchange(is_awake_, false) || !follower) continue;
      lock.unlock();
      follower();
      lock.lock();
    }
    // It refers to this exchange, and may note something as it is destroyed.
    if (follower_) follower = std::exchange(follower_, nullptr);
    if (!is_over_.exchange(true)) return std::nullopt;
    return response_;
  }

  const HttpRequest& request() const override { return request_; }
  bool is_over() const override { return is_over_; }

  void Respond(HttpResponse response) override {
    Change([&] {
      response_ = std::move(response);
      is_over_ = true;
    });
  }
  void Stream(std::string events, bool is_last) override {
    Change([&] {
      response_.content_type = "text/event-stream";
      response_.body += events;
      is_over_ = is_last;
    });
  }
  void Follow(std::function<void()> follower) override {
    Change([&] {
      follower_ = std::move(follower);
      is_awake_ = true;
    });
  }
  void Wake() override {
    Change([&] { is_awake_ = true; });
  }
  void Note(const std::string&, const std::string&) override {}

 private:
  void Change(const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    if (!is_over_) change();
    changed_.notify_one();
  }

  const HttpRequest request_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> is_over_ = false;
  bool is_awake_ = false;
  std::function<void()> follower_;
  HttpResponse response_;
};

server::Router& TheRouter() {
  static const server::Options kOptions = {
      .models = WriteStandIns(ScratchFolder()),
      .access = {.keys = {"key"}, .hosts = {"a"}, .origins = {"http://b"}},
      .max_queue = 6,
      .threads = 1,
      // Few enough pages that requests must share them.
      .kv_cache = {{"", 1024}},
      .max_sequences = 4};
  static server::Catalog catalog(kOptions);
  static server::Router router(catalog, kOptions, /*is_loopback=*/true);
  return router;
}

HttpRequest RequestOf(const std::vector<std::string>& parts) {
  HttpRequest request = {.headers = {{"authorization", "Bearer key"}},
                         .body = parts[1],
                         .arrival = server::Clock::now()};
  using Pair = std::pair<std::string, std::string>;
  std::tie(request.method, request.path) = Pair(absl::StrSplit(parts[0], absl::MaxSplits(' ', 1)));
  for (const absl::string_view line : absl::StrSplit(parts[2], '\n', absl::SkipEmpty())) {
    const Pair header = absl::StrSplit(line, absl::MaxSplits(": ", 1));
    request.headers[header.first] = header.second;
  }
  return request;
}

bool IsJson(absl::string_view text) { return ParseJsonText({text.data(), text.size()}, "").ok(); }

void Examine(const HttpRequest& request, const HttpResponse& response) {
  Require(response.status < Status::kInternalError);
  // The elements of tensors may be NaN, which JSON lacks.
  if (response.status == Status::kOk && request.path.find("infer") != std::string::npos) return;
  if (response.content_type == "application/json") Require(IsJson(response.body));
  if (response.content_type != "text/event-stream") return;
  for (absl::string_view event : absl::StrSplit(response.body, "\n\n", absl::SkipEmpty())) {
    if (absl::StartsWith(event, "event: ")) event.remove_prefix(event.find('\n') + 1);
    Require(absl::ConsumePrefix(&event, "data: "));
    Require(event == "[DONE]" || IsJson(event));
  }
}

}  // namespace

bool Read(std::string_view input) {
  const std::vector<std::string> parts = Parts(input, 4);
  const HttpRequest request = RequestOf(parts);
  SetSpeech(parts[3]);
  server::Router& router = TheRouter();
  std::optional<HttpResponse> response = router.Screen(request);
  if (!response) {
    const auto client = std::make_shared<Client>(request);
    router.Handle(client);
    response = client->Await();
  }
  router.CommonHeaders(request);
  router.Record(request, response ? response->status : Status::kClientLeft, "");
  Require(!router.ShouldStop() && !router.failure());
  if (response) Examine(request, *response);
  return !response || response->status == Status::kOk;
}

std::string Mutate(std::string_view input, Mutator& mutator) { return mutator.Parts(input); }

}  // namespace hvm::fuzz
