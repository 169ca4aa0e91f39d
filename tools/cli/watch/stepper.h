// Runs a model one command at a time, and shows observers what each has written.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/cli/inspect/catalog.h"
#include "tools/cli/tensors/array.h"
#include "vm/executor/watcher.h"

namespace hvm::cli {

struct Written {
  size_t output = 0;  // An index into the launch's outputs.
  size_t argument = 0;
  // Row-major, however it is stored. It is flat, and as it is stored, if the file does not tell its
  // shape.
  Array array;
  bool is_flattened = false;
};

// A command that has just run.
struct Stop {
  const vm::WatchedRegion& watched;
  int64_t run;  // How many runs came before this one. A decoder has one for each step.
  std::span<const vm::Argument> arguments;
  std::span<const int64_t> bytes;  // Of each argument's tensor.
  int launch;                      // -1 for a copy, which has none of the rest.
  std::vector<std::string> inputs;
  std::vector<Written> outputs;
};

class Observer {
 public:
  virtual ~Observer() = default;

  // `inputs` has the function's, but for its state, which is null.
  virtual absl::Status BeginRun(const vm::WatchedRegion& /*watched*/, int64_t /*run*/,
                                const std::vector<std::optional<Array>>& /*inputs*/) {
    return absl::OkStatus();
  }
  // A failure ends the run.
  virtual absl::Status See(const Stop& stop) = 0;
};

class Stepper final : public vm::Watcher {
 public:
  Stepper(const Catalog& catalog, std::vector<Observer*> observers)
      : catalog_(catalog), observers_(std::move(observers)), origins_(catalog) {}

  absl::Status Run(const vm::WatchedRegion& watched) override;

 private:
  absl::Status BeginRun(const vm::WatchedRegion& watched);
  absl::Status ReadOutputs(Stop& stop) const;

  const Catalog& catalog_;
  std::vector<Observer*> observers_;
  Origins origins_;
  int64_t run_ = -1;
};

// "" or, for a decoder, as in " in step 2 (decode)".
std::string StepText(const Stop& stop);

}  // namespace hvm::cli
