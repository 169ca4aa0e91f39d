// Takes each request to its endpoint, and sees to what they share: access, errors,
// health, the log and the metrics.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "tools/server/access.h"
#include "tools/server/call.h"
#include "tools/server/log.h"
#include "tools/server/metrics.h"
#include "tools/server/work_queue.h"

namespace hvm::server {

class Router final : public Handler {
 public:
  Router(Catalog& catalog, const Options& options, bool is_loopback);

  // The failure of a device, after which the server stops.
  std::optional<std::string> failure() const { return health_->failure(); }

  std::optional<HttpResponse> Screen(const HttpRequest& request) override;
  void Handle(const std::shared_ptr<Exchange>& exchange) override;
  HttpResponse Describe(const HttpRequest& request, const Refusal& refusal) override;
  HttpHeaders CommonHeaders(const HttpRequest& request) override;
  void Record(const HttpRequest& request, Status status, const std::string& notes) override;
  bool ShouldStop() override;

 private:
  // Runners' threads outlive the router, and may report a failure until they end.
  class Health {
   public:
    void Fail(const std::string& reason);
    std::optional<std::string> failure() const;

   private:
    mutable std::mutex mutex_;
    std::optional<std::string> failure_;
  };

  struct Route {
    const char* method;
    const char* path;  // A * stands for a model's name.
    std::function<void(const Call&)> endpoint;
    bool is_open = false;      // Whether it needs no key.
    bool needs_health = true;  // If so, it answers 503 after a failure.
  };

  // Null if no route has the path, whatever its method.
  const Route* Match(const std::string& path, std::string* model = nullptr) const;
  void Check(const HttpRequest& request) const;
  void ReportMetrics(const Call& call) const;

  Catalog& catalog_;
  const Access access_;
  const int64_t max_answer_bytes_;
  const size_t max_queue_;
  const std::shared_ptr<Health> health_ = std::make_shared<Health>();
  const std::vector<Route> routes_;
  Log log_;

  // Only the server's thread uses these.
  std::optional<Clock::time_point> failure_time_;
  std::map<std::pair<std::string, Status>, int64_t> counts_;  // By route.
  std::map<std::string, Histogram> durations_;

  // Parsing and tokenizing a long request would stall every stream.
  WorkQueue<std::function<void()>> readers_;
  // A few large bodies, which may take seconds each, would keep every reader from the small ones.
  WorkQueue<std::function<void()>> large_readers_;
  // JSON takes some twenty times its size once parsed, so the longest texts are read one at a time.
  WorkQueue<std::function<void()>> lone_reader_;
};

}  // namespace hvm::server
