// `hidet-vm serve` without the compiler, so that a build with a sanitizer is short.
#include <cstdio>
#include <exception>

#include "tools/cli/flags/serve_flags.h"
#include "tools/server/server.h"

int main(int argc, char** argv) {
  try {
    CLI::App app;
    hvm::server::Options options;
    hvm::cli::AddServeFlags(*app.require_subcommand(1)->add_subcommand("serve"), options);
    app.parse(argc, argv);
    hvm::cli::SettleServe(options);
    hvm::server::Serve(options);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
