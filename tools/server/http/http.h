// An HTTP/1.1 server. One thread reads, writes and times every connection, and never waits for a
// model: handlers pass their work on, and answer later from any thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/server/errors.h"

namespace hvm::server {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct HttpRequest {
  std::string peer;
  std::string method;
  std::string path;                            // As it was sent, without the query.
  std::map<std::string, std::string> headers;  // The names are in lower case.
  std::string body;
  Clock::time_point arrival;  // Of the head.

  // Empty if there is none.
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
  std::string body;
  Status status = Status::kOk;
  std::string content_type = "application/json";
  HttpHeaders headers;
};

// A request, and the way back to its client. Any thread may use it. It is over once it has been
// answered or the client has left, and does nothing from then on.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const HttpRequest& request() const = 0;
  virtual bool is_over() const = 0;

  virtual void Respond(HttpResponse response) = 0;
  // Sends server-sent events, of which the first call may have none, in place of a response.
  virtual void Stream(std::string events, bool is_last) = 0;

  // The server's thread calls `follower` soon, and after each Wake. It is destroyed when the
  // exchange is over, before the last of an answer is sent.
  virtual void Follow(std::function<void()> follower) = 0;
  virtual void Wake() = 0;

  // Adds `key=value` to the notes that Handler::Record gets.
  virtual void Note(const std::string& key, const std::string& value) = 0;
};

// The server's thread calls these.
class Handler {
 public:
  virtual ~Handler() = default;

  // May answer from the head alone, so that the body is never held.
  virtual std::optional<HttpResponse> Screen(const HttpRequest& request) = 0;
  virtual void Handle(const std::shared_ptr<Exchange>& exchange) = 0;
  // The response to a request that breaks the protocol or a limit.
  virtual HttpResponse Describe(const HttpRequest& request, const Refusal& refusal) = 0;
  // Those that any response to the request has beside its own.
  virtual HttpHeaders CommonHeaders(const HttpRequest& request) = 0;
  // Once for each request, when it is over.
  virtual void Record(const HttpRequest& request, Status status, const std::string& notes) = 0;
  // Asked ten times a second.
  virtual bool ShouldStop() = 0;
};

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8000;  // 0 takes any free one.
  int64_t max_body_bytes = 64 << 20;
  int64_t max_answer_bytes = 256 << 20;  // A client that lags a stream by more is dropped.
  // For a request to arrive, and for a client to take any of its answer.
  double timeout_seconds = 60;
  double drain_seconds = 30;
};

class HttpServer {
 public:
  // Takes the address, so that a mistake shows at once, but refuses connections until Run.
  explicit HttpServer(const HttpOptions& options);
  ~HttpServer();

  std::string url() const;
  bool is_loopback() const;

  // Serves until SIGTERM, SIGINT or the handler says to stop. It then takes no new requests, and
  // waits for the others until the time to drain is up or a second signal comes.
  void Run(Handler& handler, const std::function<void()>& on_listening);

 private:
  class Loop;

  std::unique_ptr<Loop> loop_;
};

}  // namespace hvm::server
