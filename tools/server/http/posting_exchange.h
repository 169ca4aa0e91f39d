// An Exchange that takes other threads' calls to its connection's thread.
#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "tools/server/http/body_budget.h"
#include "tools/server/http/http.h"

namespace hvm::server {

// The connection's side. Only its thread calls it, and only until it has called End.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void Respond(HttpResponse response) = 0;
  virtual void Stream(const std::string& events, bool is_last) = 0;
};

class PostingExchange final : public Exchange,
                              public std::enable_shared_from_this<PostingExchange> {
 public:
  PostingExchange(HttpRequest request, BodyBudget::Share share, std::weak_ptr<Responder> responder,
                  boost::asio::io_context& context)
      : request_(std::move(request)),
        share_(std::move(share)),
        responder_(std::move(responder)),
        context_(context) {}

  const HttpRequest& request() const override { return request_; }
  bool is_over() const override { return is_over_; }

  void Respond(HttpResponse response) override {
    Post([this, response = std::move(response)]() mutable {
      responder_.lock()->Respond(std::move(response));
    });
  }

  void Stream(std::string events, bool is_last) override {
    Post([this, events = std::move(events), is_last] {
      responder_.lock()->Stream(events, is_last);
    });
  }

  void Follow(std::function<void()> follower) override {
    Post([this, follower = std::move(follower)]() mutable {
      follower_ = std::move(follower);
      follower_();
    });
  }

  void Wake() override {
    if (is_woken_.exchange(true)) return;
    Post([this] {
      is_woken_ = false;
      if (follower_) follower_();
    });
  }

  void Note(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    absl::StrAppend(&notes_, " ", key, "=", value);
  }

  // Returns the notes.
  std::string End() {
    follower_ = nullptr;
    const std::scoped_lock lock(mutex_);
    is_over_ = true;
    return notes_;
  }

 private:
  // An exchange that is over may outlive the server.
  void Post(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    if (is_over_) return;
    boost::asio::post(context_, [self = shared_from_this(), task = std::move(task)] {
      if (!self->is_over_) task();
    });
  }

  const HttpRequest request_;
  const BodyBudget::Share share_;
  const std::weak_ptr<Responder> responder_;  // It lives until the exchange is over.
  boost::asio::io_context& context_;
  std::function<void()> follower_;
  std::atomic<bool> is_over_ = false;
  std::atomic<bool> is_woken_ = false;
  std::mutex mutex_;
  std::string notes_;
};

}  // namespace hvm::server
