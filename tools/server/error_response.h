// Turns a failure into a response, in the format of the protocol that a path belongs to.
#pragma once

#include <exception>
#include <string>

#include "tools/server/http/http.h"

namespace hvm::server {

bool IsOpenInference(const std::string& path);

Refusal RefusalOf(const std::exception& error);
HttpResponse ErrorResponse(const std::string& path, const Refusal& refusal);

}  // namespace hvm::server
