// The loop that accepts connections, times them, and drains them when the server stops.
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <vector>

#include "tools/server/http/connection.h"
#include "tools/server/http/http.h"

namespace hvm::server {
namespace {

namespace asio = boost::asio;

constexpr std::chrono::milliseconds kTick(100);

}  // namespace

class HttpServer::Loop {
 public:
  explicit Loop(const HttpOptions& options) : listener_(options) {
    try {
      const Tcp::endpoint endpoint = *Tcp::resolver(listener_.context)
                                          .resolve(options.host, std::to_string(options.port))
                                          .begin();
      acceptor_.open(endpoint.protocol());
      acceptor_.set_option(Tcp::acceptor::reuse_address(true));
      acceptor_.bind(endpoint);
    } catch (const boost::system::system_error& error) {
      throw std::runtime_error(absl::StrCat("cannot listen on ", options.host, " port ",
                                            options.port, ": ", error.code().message(),
                                            "; choose another with --host or --port"));
    }
    endpoint_ = acceptor_.local_endpoint();
  }

  const Tcp::endpoint& endpoint() const { return endpoint_; }

  void Run(Handler& handler, const std::function<void()>& on_listening) {
    listener_.handler = &handler;
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    acceptor_.listen();
    on_listening();
    AwaitSignal();
    Tick();
    listener_.context.run();
    // What is still queued may own followers, which must not outlive the handler.
    listener_.context.restart();
    listener_.context.poll();
  }

 private:
  // After a failure, such as for want of descriptors, the next tick tries again.
  void Accept() {
    if (listener_.is_draining || std::exchange(is_accepting_, true)) return;
    acceptor_.async_accept([this](ErrorCode error, Tcp::socket socket) {
      is_accepting_ = false;
      if (!error) socket.non_blocking(true, error);
      if (error) return;
      const auto connection = std::make_shared<Connection>(listener_, std::move(socket));
      listener_.connections.insert(connection);
      connection->AwaitRequest();
      Accept();
    });
  }

  void AwaitSignal() {
    signals_.async_wait([this](ErrorCode error, int /*signal*/) {
      if (error) return;
      is_impatient_ = listener_.is_draining;
      Drain();
      AwaitSignal();
    });
  }

  void Drain() {
    if (std::exchange(listener_.is_draining, true)) return;
    drain_start_ = Clock::now();
    acceptor_.close();
  }

  void Tick() {
    if (listener_.handler->ShouldStop()) Drain();
    const Clock::time_point now = Clock::now();
    const bool gives_up =
        listener_.is_draining &&
        (is_impatient_ || now - drain_start_ > Seconds(listener_.options.drain_seconds));
    for (const auto& connection :
         std::vector(listener_.connections.begin(), listener_.connections.end())) {
      gives_up ? connection->Close(Status::kUnavailable) : connection->Tick(now);
    }
    if (listener_.is_draining && listener_.connections.empty()) return listener_.context.stop();
    Accept();
    timer_.expires_after(kTick);
    timer_.async_wait([this](ErrorCode /*error*/) { Tick(); });
  }

  Listener listener_;
  Tcp::acceptor acceptor_{listener_.context};
  asio::signal_set signals_{listener_.context};
  asio::steady_timer timer_{listener_.context};
  Tcp::endpoint endpoint_;
  bool is_accepting_ = false;
  bool is_impatient_ = false;
  Clock::time_point drain_start_;
};

HttpServer::HttpServer(const HttpOptions& options) : loop_(std::make_unique<Loop>(options)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const asio::ip::address address = loop_->endpoint().address();
  return absl::StrCat("http://",
                      address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(), ":",
                      loop_->endpoint().port());
}

bool HttpServer::is_loopback() const { return loop_->endpoint().address().is_loopback(); }

void HttpServer::Run(Handler& handler, const std::function<void()>& on_listening) {
  loop_->Run(handler, on_listening);
}

}  // namespace hvm::server
