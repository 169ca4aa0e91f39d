#include "tools/server/http/connection.h"

#include <boost/beast/http/status.hpp>
#include <ctime>
#include <new>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"

namespace hvm::server {
namespace {

// Of the requests behind the one that is being answered.
constexpr size_t kMaxUnreadBytes = 128 << 10;
// Closing a socket with unread bytes resets it, and the client may then never see its error.
constexpr Seconds kLingerTime(5);

Clock::time_point After(Seconds time) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(time);
}

std::string PeerOf(const Tcp::socket& socket) {
  ErrorCode ignored;
  return socket.remote_endpoint(ignored).address().to_string();
}

// In English, whatever the locale.
std::string HttpDate(std::time_t time) {
  std::tm parts = {};
  gmtime_r(&time, &parts);
  const auto name = [](const std::string& names, size_t index) {
    return names.substr(3 * index, 3);
  };
  return absl::StrFormat("%s, %02d %s %d %02d:%02d:%02d GMT",
                         name("SunMonTueWedThuFriSat", parts.tm_wday), parts.tm_mday,
                         name("JanFebMarAprMayJunJulAugSepOctNovDec", parts.tm_mon),
                         1900 + parts.tm_year, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

}  // namespace

Connection::Connection(Listener& listener, Tcp::socket socket)
    : listener_(listener),
      handler_(*listener.handler),
      socket_(std::move(socket)),
      reader_(PeerOf(socket_), listener.options.max_body_bytes) {
  ErrorCode ignored;
  socket_.set_option(Tcp::no_delay(true), ignored);
}

void Connection::AwaitRequest() {
  state_ = State::kReading;
  read_deadline_ = Deadline();
  is_streaming_ = keeps_alive_ = false;
  reader_.Restart();
  Parse();
}

void Connection::Respond(HttpResponse response) {
  if (is_streaming_) return Close();
  response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
  const bool has_body = exchange_->request().method != "HEAD";
  WriteHead(response);
  if (has_body) outbox_ += response.body;
  Finish(response.status);
}

void Connection::Stream(const std::string& events, bool is_last) {
  if (std::ssize(outbox_) > listener_.options.max_answer_bytes) {
    return Close(Status::kRequestTimeout);
  }
  const bool knows_chunks = reader_.knows_chunks();
  if (!std::exchange(is_streaming_, true)) {
    HttpResponse head = {.content_type = "text/event-stream; charset=utf-8",
                         .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
    if (knows_chunks) head.headers.emplace_back("Transfer-Encoding", "chunked");
    keeps_alive_ &= knows_chunks;
    WriteHead(head);
  }
  if (!knows_chunks) {
    outbox_ += events;
  } else if (!events.empty()) {
    absl::StrAppend(&outbox_, absl::Hex(events.size()), "\r\n", events, "\r\n");
  }
  if (knows_chunks && is_last) outbox_ += "0\r\n\r\n";
  is_last ? Finish(Status::kOk) : Flush();
}

void Connection::Tick(Clock::time_point now) {
  const bool is_idle = state_ == State::kReading && !reader_.has_begun();
  if (is_idle && listener_.is_draining) return Close();
  if (!sending_.empty() && now > write_deadline_) return Close(Status::kRequestTimeout);
  if (now < read_deadline_) return;
  if (is_idle || state_ == State::kLingering) return Close();
  if (state_ != State::kReading) return;
  Refuse({Status::kRequestTimeout, absl::StrCat("the request did not arrive within ",
                                                listener_.options.timeout_seconds, " seconds")});
}

void Connection::Close(Status status) {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  if (exchange_ != nullptr) EndExchange(status);
  ErrorCode ignored;
  socket_.close(ignored);
  listener_.connections.erase(shared_from_this());
}

Clock::time_point Connection::Deadline() const {
  return After(Seconds(listener_.options.timeout_seconds));
}

// One read is pending at all times: it brings a request, or shows that the client has left.
void Connection::Read() {
  if (is_reading_ || reader_.unread_bytes() >= kMaxUnreadBytes) return;
  is_reading_ = true;
  socket_.async_wait(Tcp::socket::wait_read, [self = shared_from_this()](ErrorCode error) {
    self->is_reading_ = false;
    try {
      self->Receive(error);
    } catch (const std::bad_alloc&) {
      self->Close(Status::kUnavailable);  // Dropping its body leaves room for the others.
    }
  });
}

void Connection::Receive(ErrorCode error) {
  if (state_ == State::kClosed) return;
  auto& buffer = listener_.read_buffer;
  if (!error) reader_.Add({buffer.data(), socket_.read_some(boost::asio::buffer(buffer), error)});
  if (error && error != boost::asio::error::would_block) {
    // A client may stop sending once its answer has begun, and still read it.
    if (state_ == State::kAnswered && error == boost::asio::error::eof) return;
    if (state_ == State::kReading && reader_.has_head()) BeginExchange();
    return Close();
  }
  if (state_ == State::kLingering) reader_.DropUnread();
  state_ == State::kReading ? Parse() : Read();
}

void Connection::Parse() {
  using enum RequestReader::Progress;
  while (state_ == State::kReading) {
    RequestReader::Progress progress = kNeedsBytes;
    try {
      progress = reader_.Advance();
    } catch (const Refusal& refusal) {
      Refuse(refusal);
    }
    if (progress == kNeedsBytes) break;
    if (progress == kReadHead) Screen();
    if (state_ != State::kReading || !ReserveBody() || !reader_.is_done()) continue;
    keeps_alive_ = reader_.keeps_alive();
    BeginExchange();
    handler_.Handle(exchange_);
  }
  Read();
}

void Connection::Screen() {
  const HttpRequest& head = reader_.head();
  if (std::optional<HttpResponse> response = handler_.Screen(head)) {
    keeps_alive_ = reader_.keeps_alive();
    BeginExchange();
    Respond(*std::move(response));
  } else if (ReserveBody() && absl::EqualsIgnoreCase(head.Header("expect"), "100-continue")) {
    outbox_ += "HTTP/1.1 100 Continue\r\n\r\n";
    Flush();
  }
}

// Refuses the request if its whole body would find no room. Only what has arrived takes any, or
// headers alone could shut other clients out.
bool Connection::ReserveBody() {
  BodyBudget& bodies = listener_.bodies;
  const int64_t bytes = reader_.announced_body_bytes();
  if (bodies.HasRoom(share_, bytes)) {
    bodies.Reserve(share_, reader_.arrived_body_bytes());
    return true;
  }
  Refuse(Busy("the server holds ", bodies.held(), " bytes of requests, and a body of ", bytes,
              " would pass its limit of ", bodies.limit()));
  return false;
}

void Connection::Refuse(const Refusal& refusal) {
  BeginExchange();
  Respond(handler_.Describe(exchange_->request(), refusal));
}

void Connection::BeginExchange() {
  state_ = State::kAnswering;
  exchange_ = std::make_shared<PostingExchange>(reader_.Take(), std::move(share_), weak_from_this(),
                                                listener_.context);
}

void Connection::EndExchange(Status status) {
  const std::shared_ptr<PostingExchange> exchange = std::exchange(exchange_, nullptr);
  handler_.Record(exchange->request(), status, exchange->End());
}

void Connection::WriteHead(const HttpResponse& response) {
  namespace http = boost::beast::http;
  keeps_alive_ &= !listener_.is_draining;
  const int code = static_cast<int>(response.status);
  absl::StrAppend(&outbox_, "HTTP/1.1 ", code, " ",
                  std::string(http::obsolete_reason(http::int_to_status(code))),
                  "\r\nConnection: ", keeps_alive_ ? "keep-alive" : "close",
                  "\r\nDate: ", HttpDate(std::time(nullptr)),
                  "\r\nContent-Type: ", response.content_type, "\r\n");
  HttpHeaders headers = handler_.CommonHeaders(exchange_->request());
  headers.insert(headers.end(), response.headers.begin(), response.headers.end());
  for (const auto& [name, value] : headers) {
    absl::StrAppend(&outbox_, name, ": ", value, "\r\n");
  }
  outbox_ += "\r\n";
}

void Connection::Finish(Status status) {
  state_ = State::kAnswered;
  EndExchange(status);
  Flush();
  if (sending_.empty()) Conclude();
}

// What is added while a write is pending goes out in the next, so a slow client costs few calls.
void Connection::Flush() {
  if (!sending_.empty() || outbox_.empty()) return;
  sending_ = std::exchange(outbox_, {});
  Send(0);
}

void Connection::Send(size_t offset) {
  write_deadline_ = Deadline();
  socket_.async_write_some(boost::asio::buffer(sending_) + offset,
                           [self = shared_from_this(), offset](ErrorCode error, size_t bytes) {
                             error ? self->Close() : self->HasSent(offset + bytes);
                           });
}

void Connection::HasSent(size_t bytes) {
  if (state_ == State::kClosed) return;
  if (bytes < sending_.size()) return Send(bytes);
  std::string().swap(sending_);
  Flush();
  if (sending_.empty() && state_ == State::kAnswered) Conclude();
}

// The whole answer has been sent.
void Connection::Conclude() {
  if (keeps_alive_) return AwaitRequest();
  if (reader_.is_done() && reader_.unread_bytes() == 0) return Close();
  state_ = State::kLingering;
  read_deadline_ = After(kLingerTime);
  ErrorCode ignored;
  socket_.shutdown(Tcp::socket::shutdown_send, ignored);
  reader_.DropUnread();
  Read();
}

}  // namespace hvm::server
