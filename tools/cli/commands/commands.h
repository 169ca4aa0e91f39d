// The commands of hidet-vm. Each prints its results to standard output and its remarks to standard
// error. Failures of the runtime pass through them as hvm::Error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "hvm/hvm.hpp"
#include "tools/cli/tensors/dims.h"

namespace hvm::cli {

// How a source is compiled, by whichever command.
struct BuildFlags {
  std::vector<std::string> targets;  // Empty means this machine's GPU, or else the CPU.
  std::string dtype;                 // Empty means the model's own.
  std::string quantize;              // Empty means none.
  std::vector<DimRange> dims;
  std::vector<std::string> operators;
  bool random_weights = false;
  int search_space = 0;
  std::string tuning;
  bool verbose = false;
  bool no_fuse = false;
};

struct CompileFlags {
  std::string source;
  std::string output;  // Empty means one that is named after the source.
  BuildFlags build;
  std::string dump_passes;
};
absl::Status CompileCommand(const CompileFlags& flags);

absl::Status CacheStatusCommand();
absl::Status CacheClearCommand();

// What run, bench and verify have in common.
struct SessionFlags {
  std::string model;
  std::vector<std::string> inputs;  // FILE.npz or NAME=FILE.npy. Empty means samples at `dims`.
  std::vector<DimRange> dims;
  std::string device;
  int threads = 0;
  bool no_graphs = false;
  std::optional<uint64_t> seed;  // Of the model's random operators.
};

// What run and bench have in common for a decoder.
struct DecoderFlags {
  Request request;  // With no prompt, and `max_tokens` 0 if it is not given.
  std::optional<uint64_t> seed;
  GeneratorOptions generator;
};

struct RunFlags {
  SessionFlags session;
  std::string output;
  bool json = false;
  std::string dump;
  bool check_finite = false;

  std::optional<std::string> prompt;
  std::vector<int32_t> prompt_ids;
  bool chat = false;
  std::optional<std::string> system;
  DecoderFlags decoder;

  std::vector<std::string> texts;
  bool truncate = false;

  // The names of flags that were given and that suit only one kind of model.
  std::string decoder_flag;
  std::string encoder_flag;
  std::string tensor_flag;
};
absl::Status RunCommand(const RunFlags& flags);

struct BenchFlags {
  SessionFlags session;
  double seconds = 1;
  int queue = 1;  // Runs enqueued before each wait.
  bool json = false;
  bool profile = false;
  std::string trace;

  int prompt_tokens = 128;
  int batch = 1;
  std::optional<std::string> perplexity;  // A text file to score, in place of timing.
  DecoderFlags decoder;

  std::string decoder_flag;  // As in RunFlags.
  std::string tensor_flag;
};
absl::Status BenchCommand(const BenchFlags& flags);

inline constexpr double kDefaultTolerance = 1e-4;

struct VerifyFlags {
  SessionFlags session;
  std::string expect;
  std::optional<double> tolerance;
  int runs = 3;
  bool json = false;

  std::string against;
  std::string against_device;
  std::optional<std::string> prompt;
  std::vector<int32_t> prompt_ids;
  int max_tokens = 4;
  std::string decoder_flag;  // As in RunFlags.
};
absl::Status VerifyCommand(const VerifyFlags& flags);
absl::Status VerifyAgainst(const VerifyFlags& flags);

struct InspectFlags {
  std::string model;
  std::string target;    // Empty means the file's first.
  std::string function;  // Likewise.
  std::vector<DimRange> dims;
  bool graph = false;
  bool bytecode = false;
  bool launches = false;
  bool memory = false;
  bool json = false;
  bool dot = false;
  std::string html;
  std::string profile;
  std::string extract;
};
absl::Status InspectCommand(const InspectFlags& flags);

}  // namespace hvm::cli
