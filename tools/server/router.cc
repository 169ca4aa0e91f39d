#include "tools/server/router.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tools/server/chat_page.h"
#include "tools/server/endpoints.h"
#include "tools/server/error_response.h"

namespace hvm::server {
namespace {

constexpr int kReaders = 4;
constexpr size_t kLargeBodyBytes = 256 << 10;
constexpr size_t kLoneJsonBytes = 8 << 20;
// How long health fails before the server stops, so that a probe can tell why.
constexpr Seconds kFailureNotice(2);

void RunOnReader(int /*thread*/, std::vector<std::function<void()>>& batch) { batch.front()(); }

std::string PercentDecoded(const std::string& text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           absl::ascii_isxdigit(text[i + 1]) && absl::ascii_isxdigit(text[i + 2]);
    decoded +=
        is_escape ? static_cast<char>(std::stoi(text.substr(i + 1, 2), nullptr, 16)) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

// The parts of a path. A served model's name is one part, though it may have slashes.
std::vector<std::string> PathParts(std::string path, const Catalog& catalog) {
  for (const std::string start : {"/v1/models/", "/v2/models/"}) {
    std::string longest;
    for (const ServedModel& model : catalog.models()) {
      const bool is_named = (path + "/").starts_with(start + model.name + "/");
      if (is_named && model.name.size() > longest.size()) longest = model.name;
    }
    if (longest.empty()) continue;
    path.replace(start.size(), longest.size(), absl::StrReplaceAll(longest, {{"/", "%2F"}}));
  }
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

// Binary tensors may follow it.
size_t MostJsonBytes(const HttpRequest& request) {
  size_t stated = 0;
  const bool is_stated =
      IsOpenInference(request.path) && absl::SimpleAtoi(request.Header(kJsonLengthHeader), &stated);
  return is_stated ? stated : request.body.size();
}

void ShowChatPage(const Call& call) {
  call.exchange->Respond(
      {.body = kChatPage,
       .content_type = "text/html; charset=utf-8",
       .headers = {{"Content-Security-Policy",
                    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                    "img-src data:; connect-src 'self'; frame-ancestors 'none'"}}});
}

auto Constant(const char* json) {
  return [json](const Call& call) { call.exchange->Respond({json}); };
}

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

// For a word of the log.
std::string Shown(const std::string& text) {
  if (text.empty()) return "-";
  return absl::StrReplaceAll(absl::CHexEscape(text.substr(0, 200)), {{" ", "\\x20"}});
}

std::string Timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts = {};
  std::array<char, 32> text = {};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace

void Router::Health::Fail(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = reason;
}

std::optional<std::string> Router::Health::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

Router::Router(Catalog& catalog, const Options& options, bool is_loopback)
    : catalog_(catalog),
      access_(options.access, options.http, is_loopback),
      max_answer_bytes_(options.http.max_answer_bytes),
      max_queue_(options.max_queue * catalog.models().size()),
      routes_({
          {"POST", "/v1/chat/completions", CompleteChat},
          {"POST", "/v1/completions", CompleteText},
          {"POST", "/v1/responses", CreateResponse},
          {"POST", "/v1/messages", CreateMessage},
          {"POST", "/v1/messages/count_tokens", CountMessageTokens},
          {"POST", "/tokenize", Tokenize},
          {"POST", "/detokenize", Detokenize},
          {"POST", "/v1/embeddings", Embed},
          {"POST", "/v1/rerank", Rerank},
          {"POST", "/v2/rerank", Rerank},
          {"POST", "/rerank", Rerank},
          {"GET", "/v1/models", ListModels},
          {"GET", "/v1/models/*", RetrieveModel},
          {"GET", "/v2", DescribeServer},
          {"GET", "/v2/models/*", DescribeModel},
          {"GET", "/v2/models/*/versions/1", DescribeModel},
          {"GET", "/v2/models/*/ready", ReportModelReady},
          {"GET", "/v2/models/*/versions/1/ready", ReportModelReady},
          {"POST", "/v2/models/*/infer", Infer},
          {"POST", "/v2/models/*/versions/1/infer", Infer},
          {"GET", "/health", Constant(R"({"status":"ok"})"), /*is_open=*/true},
          {"GET", "/v2/health/live", Constant(R"({"live":true})"), /*is_open=*/true},
          {"GET", "/v2/health/ready", Constant(R"({"ready":true,"live":true})"), /*is_open=*/true},
          {"GET", "/", ShowChatPage, /*is_open=*/true},
          {"GET", "/metrics", std::bind_front(&Router::ReportMetrics, this), /*is_open=*/true,
           /*needs_health=*/false},
      }),
      readers_(kReaders, RunOnReader),
      large_readers_(kReaders, RunOnReader),
      lone_reader_(1, RunOnReader) {}

std::optional<HttpResponse> Router::Screen(const HttpRequest& request) {
  try {
    access_.RefuseForeignPages(request);
    // A browser asks this, with no key, before another origin's request. CommonHeaders answers it.
    if (request.method == "OPTIONS" && request.headers.contains("access-control-request-method")) {
      return HttpResponse{.content_type = "text/plain"};
    }
    Check(request);
    return std::nullopt;
  } catch (const Refusal& refusal) {
    return Describe(request, refusal);
  }
}

void Router::Handle(const std::shared_ptr<Exchange>& exchange) {
  const HttpRequest& request = exchange->request();
  const auto describe = [health = health_, path = request.path](const std::exception& error) {
    const auto* failure = dynamic_cast<const Error*>(&error);
    if (failure != nullptr && failure->kind() == HVM_ERROR_DEVICE) health->Fail(error.what());
    return ErrorResponse(path, RefusalOf(error));
  };
  Call call = {.catalog = catalog_,
               .exchange = exchange,
               .max_answer_bytes = max_answer_bytes_,
               .describe = describe};
  const Route* route = Match(request.path, &call.model_in_path);
  if (!route->is_open) call.client = access_.Identify(request);
  const auto run = [route, call] {
    try {
      if (!call.exchange->is_over()) route->endpoint(call);
    } catch (const std::exception& error) {
      if (const std::string field = RefusalOf(error).field; !field.empty()) {
        call.exchange->Note("field", Shown(field));
      }
      call.exchange->Respond(call.describe(error));
    }
  };
  if (request.method != "POST") return run();
  if (MostJsonBytes(request) > kLoneJsonBytes) return lone_reader_.Push(run);
  (request.body.size() > kLargeBodyBytes ? large_readers_ : readers_).Push(run);
}

HttpResponse Router::Describe(const HttpRequest& request, const Refusal& refusal) {
  HttpResponse response = ErrorResponse(request.path, refusal);
  if (refusal.status == Status::kMethodNotAllowed) {
    const std::string method = Match(request.path)->method;
    response.headers = {{"Allow", method == "GET" ? "GET, HEAD" : method}};
  }
  return response;
}

HttpHeaders Router::CommonHeaders(const HttpRequest& request) {
  return access_.CorsHeaders(request);
}

// An error's message may quote the request, so the log leaves it out.
void Router::Record(const HttpRequest& request, Status status, const std::string& notes) {
  const double seconds = Seconds(Clock::now() - request.arrival).count();
  const Route* route = Match(request.path);
  const std::string label = route == nullptr ? "other" : route->path;
  ++counts_[{label, status}];
  durations_[label].Observe(seconds);
  log_.Write(absl::StrFormat("%s %s %s %s %d %.1fms%s\n", Timestamp(), request.peer,
                             Shown(request.method), Shown(request.path), static_cast<int>(status),
                             1000 * seconds, notes));
  if (status == Status::kOk) return;
  for (const ServedModel& model : catalog_.models()) {
    if (model.runners != nullptr) model.runners->CancelUnwanted();
  }
}

bool Router::ShouldStop() {
  for (const ServedModel& model : catalog_.models()) {
    try {
      if (model.generator) model.generator->stats();
    } catch (const Error& error) {
      health_->Fail(error.what());
    }
  }
  if (!failure_time_ && failure()) failure_time_ = Clock::now();
  return failure_time_ && Clock::now() - *failure_time_ > kFailureNotice;
}

const Router::Route* Router::Match(const std::string& path, std::string* model) const {
  const std::vector<std::string> given = PathParts(path, catalog_);
  for (const Route& route : routes_) {
    const std::vector<std::string> wanted = absl::StrSplit(route.path, '/', absl::SkipEmpty());
    const auto fits = [](const std::string& a, const std::string& b) { return a == "*" || a == b; };
    if (path.empty() || !std::ranges::equal(wanted, given, fits)) continue;
    const size_t star = std::ranges::find(wanted, "*") - wanted.begin();
    if (model != nullptr && star < given.size()) *model = PercentDecoded(given[star]);
    return &route;
  }
  return nullptr;
}

void Router::Check(const HttpRequest& request) const {
  const Route* route = Match(request.path);
  if (route == nullptr) {
    throw Refusal(Status::kNotFound, "there is no endpoint " + request.path.substr(0, 200));
  }
  if (route->method != (request.method == "HEAD" ? "GET" : request.method)) {
    throw Refusal(Status::kMethodNotAllowed, absl::StrCat(route->path, " takes ", route->method));
  }
  if (!route->is_open) access_.Identify(request);
  if (const std::optional<std::string> reason = failure(); reason && route->needs_health) {
    throw Refusal(Status::kUnavailable, "the server is stopping after a failure: " + *reason);
  }
  if (const std::string encoding = request.Header("content-encoding");
      !encoding.empty() && !absl::EqualsIgnoreCase(encoding, "identity")) {
    throw Refusal(Status::kUnsupportedMediaType, "the Content-Encoding '" + encoding +
                                                     "' is not supported; send the body as it is");
  }
  const size_t unread = readers_.size() + large_readers_.size() + lone_reader_.size();
  if (request.method == "POST" && unread >= max_queue_) {
    throw Busy("the queue of unread requests is full");
  }
}

void Router::ReportMetrics(const Call& call) const {
  Exposition exposition;
  for (const ServedModel& model : catalog_.models()) model.Report(exposition);
  for (const auto& [key, count] : counts_) {
    exposition.Add("hvm_requests_total", "Requests that are over.",
                   {{"route", key.first}, {"status", std::to_string(static_cast<int>(key.second))}},
                   count);
  }
  for (const auto& [route, histogram] : durations_) {
    exposition.Add("hvm_request_seconds", "From a request's arrival until it is over.",
                   {{"route", route}}, histogram);
  }
  exposition.Add("hvm_log_lines_dropped_total", "Lines that standard error did not take.", {},
                 log_.dropped());
  exposition.Add("process_resident_memory_bytes", "Resident memory.", {}, ResidentBytes());
  call.exchange->Respond(
      {.body = exposition.text(), .content_type = "text/plain; version=0.0.4; charset=utf-8"});
}

}  // namespace hvm::server
