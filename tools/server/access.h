// Who may use the server: API keys, and the defences against web pages of other sites.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/server/http/http.h"

namespace hvm::server {

struct AccessOptions {
  std::vector<std::string> keys;  // With none, none is asked for.
  // Beside the loopback names, and the server's own origin. "*" allows any.
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
};

class Access {
 public:
  // `http` is where the server listens, and `is_loopback` whether only this machine can reach that.
  Access(AccessOptions options, const HttpOptions& http, bool is_loopback);

  // Without a key, any page that the user opens could use a server on their machine: by sending it
  // requests from another origin, or by pointing a name of its own at the server (DNS rebinding).
  void RefuseForeignPages(const HttpRequest& request) const;

  // A name for the client's key or, if no key is asked for, its address. Refuses a wrong key.
  std::string Identify(const HttpRequest& request) const;

  // What lets a page of an allowed origin read the answer, or go on after a preflight request.
  HttpHeaders CorsHeaders(const HttpRequest& request) const;

 private:
  AccessOptions options_;
  bool checks_hosts_;
};

}  // namespace hvm::server
