#include "tools/server/server.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "tools/server/catalog.h"
#include "tools/server/router.h"

namespace hvm::server {
namespace {

// Each client takes a descriptor, and the usual soft limit is 1,024.
void RaiseDescriptorLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void Serve(const Options& options) {
  // Whatever reads the log may go away.
  std::signal(SIGPIPE, SIG_IGN);
  RaiseDescriptorLimit();
  HttpServer http(options.http);
  if (!http.is_loopback() && options.access.keys.empty()) {
    absl::FPrintF(stderr, "Warning: anyone who can reach %s may use it; consider --api-key.\n",
                  http.url());
  }

  Catalog catalog(options);
  for (const ServedModel& model : catalog.models()) {
    absl::FPrintF(stderr, "Loaded %s, which %s, on %s.\n", model.name, Describe(model.task),
                  model.model.device());
  }
  Router router(catalog, options, http.is_loopback());
  http.Run(router, [&] {
    absl::PrintF("Listening on %s\n", http.url());
    std::fflush(stdout);
  });
  if (const std::optional<std::string> failure = router.failure()) {
    throw std::runtime_error("the server has stopped: " + *failure);
  }
}

}  // namespace hvm::server
