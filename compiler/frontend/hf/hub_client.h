// The Hugging Face hub's protocol, for one model. Failures throw ir::GraphError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "compiler/frontend/hf/http.h"

namespace hvm::hf {

class HubClient {
 public:
  // Both names are hexadecimal, and so are safe in a path.
  struct File {
    std::string url;
    std::string commit;
    std::string blob;
    int64_t size;
  };

  // `token` may be empty. It is sent to `endpoint` alone, wherever that redirects.
  HubClient(std::string endpoint, std::string token, std::string model);

  // NotFound if the hub has no such file, and Unavailable if it gave no answer or is out of order.
  absl::StatusOr<File> Find(const std::string& revision, const std::string& name);
  // Adds to `path` what it lacks of the file, and tells `progress` its size as it grows.
  void Download(const File& file, const std::filesystem::path& path,
                const std::function<void(int64_t bytes)>& progress);

 private:
  absl::StatusOr<HttpResponse> Request(std::string url, const std::vector<std::string>& headers,
                                       const HttpClient::Sink& sink);
  std::string Refusal(const HttpResponse& response, const std::string& revision) const;

  std::string endpoint_;
  std::string token_;
  std::string model_;
  HttpClient http_;
};

}  // namespace hvm::hf
