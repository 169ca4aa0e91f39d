#include "compiler/frontend/checkpoint/hub_client.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/frontend/checkpoint/json.h"
#include "compiler/ir/graph.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"

namespace hvm::hf {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kFruitlessAttempts = 3;
constexpr int kLongestWait = 300;  // In seconds: the window of the hub's rate limits.
constexpr size_t kMaxListingBytes = 64 << 20;
constexpr int kPartialContent = 206;
constexpr int kUnauthorized = 401;
constexpr int kNotFound = 404;
constexpr int kRequestTimeout = 408;
constexpr int kTooManyRequests = 429;
constexpr int kServerError = 500;

std::string Resolved(const std::string& location, const std::string& url) {
  const size_t host = url.find("//");
  if (location.starts_with("//")) return url.substr(0, host) + location;
  if (location.starts_with('/')) return url.substr(0, url.find('/', host + 2)) + location;
  if (location.find(':') < location.find_first_of("/?")) return location;
  return url.substr(0, url.rfind('/', url.find('?')) + 1) + location;
}

// From `Retry-After: 55`, or the hub's `RateLimit: "resolvers";r=0;t=55`.
std::optional<int> SecondsToWait(const HttpResponse& response) {
  if (response.status != kTooManyRequests && response.status < kServerError) return std::nullopt;
  std::string text = response.Header("retry-after");
  const std::string limit = absl::StrReplaceAll(response.Header("ratelimit"), {{" ", ""}});
  const std::string exhausted = ";r=0;t=";
  if (const size_t found = limit.find(exhausted); found != std::string::npos) {
    text = limit.substr(found + exhausted.size());
  }
  int seconds = 0;
  const bool is_given = absl::SimpleAtoi(text.substr(0, text.find_first_of(";,")), &seconds);
  return is_given && seconds >= 0 ? std::optional(seconds) : std::nullopt;
}

int64_t SizeOrZero(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? static_cast<int64_t>(std::filesystem::file_size(path)) : 0;
}

}  // namespace

bool IsWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && text.front() != '.' && std::ranges::all_of(text, is_plain);
}

HubClient::HubClient(Options options, std::string model)
    : endpoint_(std::move(options.endpoint)),
      token_(std::move(options.token)),
      withholds_token_(options.withholds_token),
      model_(std::move(model)),
      reporter_(std::move(options.reporter)),
      http_(options.stalled_seconds) {
  if (!endpoint_.starts_with("https://") && !endpoint_.starts_with("http://")) {
    throw ir::GraphError("HF_ENDPOINT is '" + endpoint_ + "', not an http:// or https:// address");
  }
  if (!std::ranges::all_of(token_, absl::ascii_isgraph)) {
    throw ir::GraphError("the hub's token has a character that no token has; check HF_TOKEN");
  }
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
}

absl::StatusOr<HttpResponse> HubClient::RequestOnce(const std::string& url,
                                                    std::vector<std::string> headers,
                                                    const HttpClient::Sink& sink) {
  // Without this a server may compress, and sizes and ranges would be those of other bytes.
  headers.emplace_back("Accept-Encoding: identity");
  if (!token_.empty() && url.starts_with(endpoint_ + "/")) {
    headers.push_back("Authorization: Bearer " + token_);
  }
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<HttpResponse> response = http_.Request(url, headers, sink);
    const std::optional<int> seconds = response.ok() ? SecondsToWait(*response) : std::nullopt;
    if (!is_patient_ || !seconds || *seconds > kLongestWait || attempt == kFruitlessAttempts) {
      return response;
    }
    reporter_.Warn(absl::StrCat("the hub answers HTTP ", response->status, "; asking again in ",
                                *seconds, " s"));
    std::this_thread::sleep_for(std::chrono::seconds(*seconds));
  }
}

absl::StatusOr<HttpResponse> HubClient::Request(std::string url,
                                                const std::vector<std::string>& headers,
                                                const HttpClient::Sink& sink) {
  // What the hub says of a file in a redirect, its target need not repeat.
  std::map<std::string, std::string> described;
  for (int i = 0; i < kMaxRedirects; ++i) {
    absl::StatusOr<HttpResponse> response = RequestOnce(url, headers, sink);
    if (!response.ok()) return response;
    response->headers.insert(described.begin(), described.end());
    if (response->status / 100 != 3 || !response->headers.contains("location")) return response;
    for (const char* name : {"x-repo-commit", "x-linked-etag"}) {
      if (response->headers.contains(name)) described[name] = response->Header(name);
    }
    const std::string location = Resolved(response->Header("location"), url);
    // A large file's redirect to storage describes the file itself.
    const bool leaves = !location.starts_with(endpoint_ + "/");
    const bool is_link = response->headers.contains("x-linked-size") ||
                         (leaves && described.contains("x-linked-etag"));
    if (!sink && is_link) return response;
    if (!location.starts_with("https://") &&
        !(location.starts_with("http://") && url.starts_with("http://"))) {
      return absl::UnavailableError("it redirects to '" + location + "', which is not https");
    }
    url = location;
  }
  return absl::UnavailableError("it redirects without end");
}

std::string HubClient::Refusal(const HttpResponse& response, const std::string& revision) const {
  const std::string code = response.Header("x-error-code");
  const char* token = token_.empty() ? "set HF_TOKEN to a token of an account that has access"
                                     : "check that HF_TOKEN is of an account that has access";
  if (withholds_token_) token = "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which holds back any token";
  if (code == "GatedRepo") {
    return absl::StrCat(model_, " is gated: accept its terms at ", endpoint_, "/", model_, ", and ",
                        token);
  }
  if (code == "RevisionNotFound") return absl::StrCat(model_, " has no revision '", revision, "'");
  const bool is_unknown = code == "RepoNotFound" || response.status == kUnauthorized;
  const std::string reason =
      is_unknown ? "" : absl::CHexEscape(response.Header("x-error-message").substr(0, 300));
  return absl::StrCat(model_, " is no file or folder here, and ", endpoint_,
                      is_unknown ? " knows no such model" : " refuses it", " (HTTP ",
                      response.status, reason.empty() ? "" : ": ", reason,
                      "): check the name or, if it is private, ", token);
}

absl::Status HubClient::Unreachable(const std::string& reason) const {
  return absl::UnavailableError(absl::StrCat("cannot reach ", endpoint_, ": ", reason));
}

absl::Status HubClient::CheckIsAnswer(const absl::StatusOr<HttpResponse>& response) const {
  if (!response.ok()) return Unreachable(std::string(response.status().message()));
  if (response->status < kServerError && response->status != kTooManyRequests &&
      response->status != kRequestTimeout) {
    return absl::OkStatus();
  }
  const std::optional<int> seconds = SecondsToWait(*response);
  return Unreachable(absl::StrCat("it answers HTTP ", response->status,
                                  seconds ? absl::StrCat("; try again in ", *seconds, " s") : ""));
}

absl::StatusOr<HubClient::Listing> HubClient::List(const std::string& revision) {
  const std::string url = absl::StrCat(endpoint_, "/api/models/", model_, "/revision/",
                                       absl::StrReplaceAll(revision, {{"/", "%2F"}}));
  std::string body;
  const absl::StatusOr<HttpResponse> response =
      Request(url, {}, [&](const HttpResponse&, std::string_view piece) {
        return (body += piece).size() <= kMaxListingBytes;
      });
  HVM_RETURN_IF_ERROR(CheckIsAnswer(response));
  if (!response->succeeded()) throw ir::GraphError(Refusal(*response, revision));
  if (!body.starts_with('{')) return Unreachable("its answer is no list of files");
  const Json model = Json::Parse(body, url);
  Listing listing = {model["sha"].Text()};
  if (!IsWord(listing.commit)) model["sha"].Fail("not a commit");
  for (const Json& file : model["siblings"].Items())
    listing.files.push_back(file["rfilename"].Text());
  return listing;
}

absl::StatusOr<HubClient::File> HubClient::Find(const std::string& revision,
                                                const std::string& name) {
  const auto url = [&](const std::string& at) {
    return absl::StrCat(endpoint_, "/", model_, "/resolve/",
                        absl::StrReplaceAll(at, {{"/", "%2F"}}), "/", name);
  };
  const absl::StatusOr<HttpResponse> response = Request(url(revision), {}, nullptr);
  HVM_RETURN_IF_ERROR(CheckIsAnswer(response));
  const std::string code = response->Header("x-error-code");
  if (response->status == kNotFound && (code.empty() || code == "EntryNotFound")) {
    absence_is_certain_ = !code.empty();
    return absl::NotFoundError(absl::StrCat(endpoint_, " has no ", name, " for ", model_));
  }
  const bool is_link = response->status / 100 == 3 || response->headers.contains("x-linked-size");
  if (!is_link && !response->succeeded()) throw ir::GraphError(Refusal(*response, revision));

  const std::string commit = response->Header("x-repo-commit");
  const std::string tag =
      response->Header(response->headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  File file{url(commit), commit, absl::StrReplaceAll(tag, {{"W/", ""}, {"\"", ""}})};
  if (!IsWord(file.commit) || !IsWord(file.blob)) {
    return Unreachable("its answer lacks the file's commit or digest");
  }
  if (int64_t size = 0;
      absl::SimpleAtoi(response->Header(is_link ? "x-linked-size" : "content-length"), &size) &&
      size >= 0) {
    file.size = size;
  }
  return file;
}

void HubClient::Download(const File& file, const std::filesystem::path& path,
                         const std::function<void(int64_t bytes)>& progress) {
  // Without a size, only a response that ends well shows that the file is whole.
  int64_t total = file.size.value_or(INT64_MAX);
  int64_t size = file.size && SizeOrZero(path) <= total ? SizeOrZero(path) : 0;
  std::ofstream out(path, std::ios::binary | (size > 0 ? std::ios::app : std::ios::trunc));
  int64_t furthest = size;
  for (int failures = 0; size < total && out;) {
    bool is_first = true;
    const auto append = [&](const HttpResponse& response, std::string_view piece) {
      // A server may ignore the range, and send it all, or may send another.
      const bool is_part = response.status == kPartialContent;
      if (std::exchange(is_first, false) &&
          !(is_part &&
            response.Header("content-range").starts_with(absl::StrCat("bytes ", size, "-")))) {
        out = std::ofstream(path, std::ios::binary);
        size = 0;
        if (is_part) return false;
      }
      if (std::ssize(piece) > total - size) return false;
      size += std::ssize(piece);
      progress(size);
      return out.write(piece.data(), std::ssize(piece)).flush().good();
    };
    std::vector<std::string> range;
    if (size > 0) range.push_back(absl::StrCat("Range: bytes=", size, "-"));
    const absl::StatusOr<HttpResponse> response = Request(file.url, range, append);
    if (!file.size && response.ok() && response->succeeded()) total = size;
    const bool advanced = size > std::exchange(furthest, std::max(furthest, size));
    if (size == total || !out || advanced || ++failures < kFruitlessAttempts) continue;
    throw ir::GraphError(absl::StrCat("the download of ", file.url, " stopped at ", size,
                                      file.size ? absl::StrCat(" of ", total) : "", " bytes (",
                                      response.ok() ? absl::StrCat("HTTP ", response->status)
                                                    : std::string(response.status().message()),
                                      "); try again to resume it"));
  }
  if (!out) throw ir::GraphError(absl::StrCat("cannot write ", path.string(), ": ", ErrnoText()));
}

}  // namespace hvm::hf
