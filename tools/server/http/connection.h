// One client's socket. It reads a request, sends the answer, and turns to the next.
#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "tools/server/http/body_budget.h"
#include "tools/server/http/http.h"
#include "tools/server/http/posting_exchange.h"
#include "tools/server/http/request_reader.h"

namespace hvm::server {

using Tcp = boost::asio::ip::tcp;
using ErrorCode = boost::system::error_code;

class Connection;

// What the connections share.
struct Listener {
  explicit Listener(HttpOptions options) : options(std::move(options)) {}

  const HttpOptions options;
  BodyBudget bodies{options.max_body_bytes};
  boost::asio::io_context context{1};
  Handler* handler = nullptr;
  std::set<std::shared_ptr<Connection>> connections;
  std::array<char, 64 << 10> read_buffer = {};
  bool is_draining = false;
};

class Connection final : public Responder, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Listener& listener, Tcp::socket socket);

  void AwaitRequest();
  void Respond(HttpResponse response) override;
  void Stream(const std::string& events, bool is_last) override;
  // Ends what has run out of time.
  void Tick(Clock::time_point now);
  // `status` is recorded for a request that is still unanswered.
  void Close(Status status = Status::kClientLeft);

 private:
  enum class State : uint8_t { kReading, kAnswering, kAnswered, kLingering, kClosed };

  Clock::time_point Deadline() const;

  void Read();
  void Receive(ErrorCode error);
  void Parse();
  void Screen();
  bool ReserveBody();
  void Refuse(const Refusal& refusal);

  void BeginExchange();
  void EndExchange(Status status);

  void WriteHead(const HttpResponse& response);
  void Finish(Status status);
  void Flush();
  void Send(size_t offset);
  void HasSent(size_t bytes);
  void Conclude();

  Listener& listener_;
  Handler& handler_;
  Tcp::socket socket_;
  State state_ = State::kReading;

  RequestReader reader_;
  BodyBudget::Share share_;
  Clock::time_point read_deadline_;
  bool is_reading_ = false;

  std::shared_ptr<PostingExchange> exchange_;
  std::string outbox_;
  std::string sending_;
  Clock::time_point write_deadline_;
  bool keeps_alive_ = false;
  bool is_streaming_ = false;
};

}  // namespace hvm::server
