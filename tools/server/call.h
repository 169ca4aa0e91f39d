// What an endpoint is given.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "tools/server/catalog.h"
#include "tools/server/http/http.h"

namespace hvm::server {

// `verb` says how sure `bytes` is, as "may take" does.
inline Refusal AnswerTooLarge(const char* verb, int64_t bytes, int64_t max_bytes,
                              const char* remedy, const char* field) {
  return {Status::kBadRequest,
          absl::StrCat("the answer ", verb, " ", bytes, " bytes, but the server holds at most ",
                       max_bytes, " of one (--max-answer); ", remedy),
          field, "answer_too_large"};
}

// An endpoint refuses a call by throwing. It may also copy the call, and answer from another
// thread.
struct Call {
  Catalog& catalog;
  std::shared_ptr<Exchange> exchange;
  std::string model_in_path;
  std::string client;  // As Access::Identify gives it, unless the endpoint is open to all.
  int64_t max_answer_bytes;
  // The response for a failure, in the endpoint's own format. A device's stops the server.
  std::function<HttpResponse(const std::exception&)> describe;

  // A job that fails into this call, and is dropped or stopped if the client leaves. The exchange
  // keeps its place in the queue, so a client that has its answer finds that place free.
  Job NewJob(ServedModel& model) const {
    exchange->Follow([ticket = model.admission.Admit(1)] {});
    return {
        .on_error = [*this](const std::exception& error) { exchange->Respond(describe(error)); },
        .is_wanted = [exchange = exchange] { return !exchange->is_over(); }};
  }
};

}  // namespace hvm::server
