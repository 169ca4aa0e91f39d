// The Hugging Face hub's protocol, for one model. Failures throw ir::GraphError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/http.h"
#include "compiler/frontend/checkpoint/reporter.h"

namespace hvm::hf {

// Safe as one part of a path and of an address.
bool IsWord(const std::string& text);

class HubClient {
 public:
  struct Options {
    std::string endpoint;
    std::string token;  // May be empty. It is sent to the endpoint alone, wherever that redirects.
    int stalled_seconds;
    Reporter reporter;
    bool withholds_token = false;  // Whether the environment forbids sending one.
  };

  // Both names are safe in a path.
  struct File {
    std::string url;
    std::string commit;
    std::string blob;
    std::optional<int64_t> size;
  };

  struct Listing {
    std::string commit;  // Safe in a path, as the files' names need not be.
    std::vector<std::string> files;
  };

  HubClient(Options options, std::string model);

  // Whether to wait and ask again when the hub says how long its rate limit lasts. At first it
  // does.
  void set_patient(bool patient) { is_patient_ = patient; }

  // NotFound if the hub has no such file, and Unavailable if it gave no answer or is out of order.
  absl::StatusOr<File> Find(const std::string& revision, const std::string& name);
  // Unavailable likewise.
  absl::StatusOr<Listing> List(const std::string& revision);
  // Whether the last NotFound was the hub's own word, and not perhaps a proxy's.
  bool absence_is_certain() const { return absence_is_certain_; }
  // Adds to `path` what it lacks of the file, and tells `progress` its size as it grows.
  void Download(const File& file, const std::filesystem::path& path,
                const std::function<void(int64_t bytes)>& progress);

 private:
  absl::StatusOr<HttpResponse> RequestOnce(const std::string& url, std::vector<std::string> headers,
                                           const HttpClient::Sink& sink);
  // Follows redirects.
  absl::StatusOr<HttpResponse> Request(std::string url, const std::vector<std::string>& headers,
                                       const HttpClient::Sink& sink);
  absl::Status Unreachable(const std::string& reason) const;
  // Unavailable if no response came, or the hub is out of order.
  absl::Status CheckIsAnswer(const absl::StatusOr<HttpResponse>& response) const;
  std::string Refusal(const HttpResponse& response, const std::string& revision) const;

  std::string endpoint_;
  std::string token_;
  bool withholds_token_;
  std::string model_;
  Reporter reporter_;
  HttpClient http_;
  bool is_patient_ = true;
  bool absence_is_certain_ = false;
};

}  // namespace hvm::hf
