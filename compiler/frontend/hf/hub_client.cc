#include "compiler/frontend/hf/hub_client.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/graph.h"
#include "schema/descriptor.h"

namespace hvm::hf {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kFruitlessAttempts = 3;
constexpr int kPartialContent = 206;
constexpr int kUnauthorized = 401;
constexpr int kNotFound = 404;
constexpr int kTooManyRequests = 429;
constexpr int kServerError = 500;

bool IsDigest(const std::string& text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// A large file's redirect to storage describes the file itself.
bool IsLink(const HttpResponse& response) { return response.headers.contains("x-linked-size"); }

int64_t SizeOrZero(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? static_cast<int64_t>(std::filesystem::file_size(path)) : 0;
}

}  // namespace

HubClient::HubClient(std::string endpoint, std::string token, std::string model)
    : endpoint_(std::move(endpoint)), token_(std::move(token)), model_(std::move(model)) {
  if (!endpoint_.starts_with("https://") && !endpoint_.starts_with("http://")) {
    throw ir::GraphError("HF_ENDPOINT is '" + endpoint_ + "', not an http:// or https:// address");
  }
  if (!std::ranges::all_of(token_, absl::ascii_isgraph)) {
    throw ir::GraphError("the hub's token has a character that no token has; check HF_TOKEN");
  }
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
}

absl::StatusOr<HttpResponse> HubClient::Request(std::string url,
                                                const std::vector<std::string>& headers,
                                                const HttpClient::Sink& sink) {
  for (int i = 0; i < kMaxRedirects; ++i) {
    std::vector<std::string> fields = headers;
    if (!token_.empty() && url.starts_with(endpoint_ + "/")) {
      fields.push_back("Authorization: Bearer " + token_);
    }
    absl::StatusOr<HttpResponse> response = http_.Request(url, fields, sink);
    if (!response.ok() || response->status / 100 != 3 || (!sink && IsLink(*response))) {
      return response;
    }
    const std::string location = response->Header("location");
    if (location.starts_with('/')) {
      url = url.substr(0, url.find('/', url.find("//") + 2)) + location;
    } else if (location.starts_with("https://") ||
               (location.starts_with("http://") && url.starts_with("http://"))) {
      url = location;
    } else {
      return absl::UnavailableError("it redirects to '" + location + "', which is not https");
    }
  }
  return absl::UnavailableError("it redirects without end");
}

std::string HubClient::Refusal(const HttpResponse& response, const std::string& revision) const {
  const std::string code = response.Header("x-error-code");
  const char* token = token_.empty() ? "set HF_TOKEN to a token of an account that has access"
                                     : "check that HF_TOKEN is of an account that has access";
  if (code == "GatedRepo") {
    return absl::StrCat(model_, " is gated: accept its terms at ", endpoint_, "/", model_, ", and ",
                        token);
  }
  if (code == "RevisionNotFound") return absl::StrCat(model_, " has no revision '", revision, "'");
  const bool is_unknown = code == "RepoNotFound" || response.status == kUnauthorized;
  return absl::StrCat(model_, " is no file or folder here, and ", endpoint_,
                      is_unknown ? " knows no such model" : " refuses it", " (HTTP ",
                      response.status, "): check the name or, if it is private, ", token);
}

absl::StatusOr<HubClient::File> HubClient::Find(const std::string& revision,
                                                const std::string& name) {
  const auto url = [&](const std::string& at) {
    return absl::StrCat(endpoint_, "/", model_, "/resolve/", at, "/", name);
  };
  const auto unavailable = [&](const auto& reason) {
    return absl::UnavailableError(absl::StrCat("cannot reach ", endpoint_, ": ", reason));
  };
  const absl::StatusOr<HttpResponse> response = Request(url(revision), {}, nullptr);
  if (!response.ok()) return unavailable(response.status().message());
  if (response->status >= kServerError || response->status == kTooManyRequests) {
    return unavailable(absl::StrCat("it answers HTTP ", response->status));
  }
  const std::string code = response->Header("x-error-code");
  if (response->status == kNotFound && (code.empty() || code == "EntryNotFound")) {
    return absl::NotFoundError(absl::StrCat(endpoint_, " has no ", name, " for ", model_));
  }
  const bool is_link = IsLink(*response);
  if (!is_link && !response->succeeded()) throw ir::GraphError(Refusal(*response, revision));

  const std::string commit = response->Header("x-repo-commit");
  const std::string tag = response->Header(is_link ? "x-linked-etag" : "etag");
  File file{url(commit), commit, absl::StrReplaceAll(tag, {{"W/", ""}, {"\"", ""}})};
  if (!IsDigest(file.commit) || !IsDigest(file.blob) ||
      !absl::SimpleAtoi(response->Header(is_link ? "x-linked-size" : "content-length"),
                        &file.size)) {
    return unavailable("its answer lacks the file's commit, digest or size");
  }
  return file;
}

void HubClient::Download(const File& file, const std::filesystem::path& path,
                         const std::function<void(int64_t bytes)>& progress) {
  int64_t size = SizeOrZero(path) <= file.size ? SizeOrZero(path) : 0;
  std::ofstream out(path, std::ios::binary | (size > 0 ? std::ios::app : std::ios::trunc));
  int64_t furthest = size;
  for (int failures = 0; size < file.size && out;) {
    bool is_first = true;
    const auto append = [&](const HttpResponse& response, std::string_view piece) {
      // A server may ignore the range, and send it all.
      if (std::exchange(is_first, false) && response.status != kPartialContent) {
        out = std::ofstream(path, std::ios::binary);
        size = 0;
      }
      if (size + std::ssize(piece) > file.size) return false;
      size += std::ssize(piece);
      progress(size);
      return out.write(piece.data(), std::ssize(piece)).flush().good();
    };
    std::vector<std::string> range;
    if (size > 0) range.push_back(absl::StrCat("Range: bytes=", size, "-"));
    const absl::StatusOr<HttpResponse> response = Request(file.url, range, append);
    const bool advanced = size > std::exchange(furthest, std::max(furthest, size));
    if (size == file.size || !out || advanced || ++failures < kFruitlessAttempts) continue;
    throw ir::GraphError(absl::StrCat("the download of ", file.url, " stopped at ", size, " of ",
                                      file.size, " bytes (",
                                      response.ok() ? absl::StrCat("HTTP ", response->status)
                                                    : std::string(response.status().message()),
                                      "); try again to resume it"));
  }
  if (!out) throw ir::GraphError(absl::StrCat("cannot write ", path.string(), ": ", ErrnoText()));
}

}  // namespace hvm::hf
