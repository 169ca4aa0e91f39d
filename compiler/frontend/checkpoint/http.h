// HTTP through the system's libcurl, which is loaded here so that nothing else needs it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hvm::hf {

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // By their names in lower case.

  // Empty if there is none.
  std::string Header(const std::string& name) const;
  bool succeeded() const { return status / 100 == 2; }
};

// Keeps its connections open between requests. For one thread at a time.
class HttpClient {
 public:
  // Is given the body of a response that succeeded, piece by piece. False ends the transfer.
  using Sink = std::function<bool(const HttpResponse& response, std::string_view piece)>;

  // A transfer in which nothing comes for `stalled_seconds` fails.
  explicit HttpClient(int stalled_seconds);
  ~HttpClient();

  // A GET or, with no sink, a HEAD. It follows no redirect. A status that is not OK means that no
  // whole response came.
  absl::StatusOr<HttpResponse> Request(const std::string& url,
                                       const std::vector<std::string>& headers,
                                       const Sink& sink = nullptr);

 private:
  struct Curl;
  int stalled_seconds_;
  std::unique_ptr<Curl> curl_;  // Null until the first request.
};

}  // namespace hvm::hf
