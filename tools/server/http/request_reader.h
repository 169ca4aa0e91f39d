// Finds the requests in a connection's bytes, however those are cut. It knows nothing of sockets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tools/server/http/http.h"

namespace hvm::server {

class RequestReader {
 public:
  enum class Progress : uint8_t { kNeedsBytes, kReadHead, kReadBody };

  RequestReader(std::string peer, int64_t max_body_bytes);
  ~RequestReader();

  void Add(std::string_view bytes);
  size_t unread_bytes() const;
  void DropUnread();

  // Reads a little further. Throws a Refusal, after which no later request can be found.
  Progress Advance();
  // Turns to the next request.
  void Restart();

  // These describe the present request until Restart.
  bool has_begun() const;
  bool has_head() const;
  bool is_done() const;
  bool knows_chunks() const;
  // Whether the client will send another, and this one has left no bytes in its way.
  bool keeps_alive() const;
  int64_t arrived_body_bytes() const;
  // At least those that have arrived.
  int64_t announced_body_bytes() const;

  // As much of the head as has been read.
  const HttpRequest& head() const;
  // With its body, if it is done.
  HttpRequest Take();

 private:
  struct State;

  void ReadHead();

  const std::unique_ptr<State> state_;
};

}  // namespace hvm::server
