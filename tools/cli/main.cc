// The command line of hidet-vm: its flags, and its exit codes.

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "hvm/hvm.h"
#include "tools/cli/at_least.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/decoder_flags.h"
#include "tools/cli/commands/serve_flags.h"
#include "tools/server/server.h"

namespace hvm::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr const char* kBuiltTargets = HVM_CUDA ? " (CUDA and CPU)" : " (CPU only)";

// The headings in --help of the flags that suit only one kind of model.
constexpr const char* kForTensors = "For tensors";
constexpr const char* kForDecoders = "For decoders";
constexpr const char* kForEncoders = "For encoders";

enum class DimForm { kSize, kRange };

// An unset shell variable must not turn a flag off.
CLI::Validator NotEmpty() {
  return {[](const std::string& text) { return text.empty() ? "the path is empty" : ""; }, ""};
}

CLI::Option* AddDims(CLI::App& command, std::vector<DimRange>& dims, DimForm form) {
  const auto store = [&dims, form](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const absl::StatusOr<DimRange> dim = ParseDim(text);
      if (!dim.ok()) throw CLI::ValidationError("--dim", std::string(dim.status().message()));
      if (form == DimForm::kSize && dim->min != dim->max) {
        throw CLI::ValidationError("--dim", "found the range '" + text + "'; expected NAME=N");
      }
      for (const DimRange& earlier : dims) {
        if (earlier.name != dim->name) continue;
        throw CLI::ValidationError("--dim", "'" + dim->name + "' is given twice");
      }
      dims.push_back(*dim);
    }
  };
  return command.add_option_function<std::vector<std::string>>("--dim", store)
      ->allow_extra_args(false)
      ->option_text(form == DimForm::kSize ? "NAME=N" : "NAME=N|MIN:MAX[:TYPICAL]");
}

// Returns --input.
CLI::Option* AddSession(CLI::App& command, SessionFlags& flags) {
  command.add_option("model", flags.model, "An .hvm file")->required();
  command.add_option("--device", flags.device, "cpu, cuda, cuda:N or auto; default: as compiled");
  command.add_option("--threads", flags.threads, "CPU threads; default: one for each core")
      ->check(AtLeast(1));
  command.add_flag("--no-graphs", flags.no_graphs, "Launch kernels singly, with no CUDA graph");
  return command.add_option("--input", flags.inputs, "The model's inputs; may be repeated")
      ->allow_extra_args(false)
      ->option_text("FILE.npz|NAME=FILE.npy");
}

void AddSessionWithSamples(CLI::App& command, SessionFlags& flags) {
  CLI::Option* input = AddSession(command, flags)->group(kForTensors);
  AddDims(command, flags.dims, DimForm::kSize)
      ->group(kForTensors)
      ->description("A size for the seeded samples that stand in when there is no --input")
      ->excludes(input);
}

// The library checks the sampling's ranges.
CLI::Option* AddPromptIds(CLI::App& command, std::vector<int32_t>& ids) {
  return command.add_option("--prompt-ids", ids, "Token ids to continue")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("ID[,ID...]");
}

// The name of one of the group's flags that was given, or nothing.
std::string GivenFlag(const CLI::App& command, const std::string& group) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group() == group && option->count() > 0) return option->get_name();
  }
  return "";
}

CLI::App& AddCompile(CLI::App& app, CompileFlags& flags) {
  CLI::App& command = *app.add_subcommand("compile", "Compile a model into one .hvm file");
  command.add_option("source", flags.source, "An .onnx file, a checkpoint folder or a hub name")
      ->required();
  command.add_option("-o,--output", flags.output, "The .hvm file to write")->required();
  command
      .add_option("--target", flags.targets,
                  "cpu, sm_80, sm_90a and so on; default: this machine's GPU, else cpu")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("T[,T...]");
  command.add_option("--dtype", flags.dtype, "The type to compute in; default: the model's own")
      ->check(CLI::IsMember({"f32", "tf32", "f16", "bf16"}));
  command.add_option("--quantize", flags.quantize, "Round the weights of matmuls to fewer bits")
      ->check(CLI::IsMember({"int8", "fp8", "int4"}));
  AddDims(command, flags.dims, DimForm::kRange)->description("Fix or bound a named dimension");
  command.add_option("--operator", flags.operators, "A custom operator's source; may be repeated")
      ->allow_extra_args(false)
      ->option_text("FILE.cu");
  command
      .add_option("--search-space", flags.search_space,
                  "0 picks GPU kernels by rule; 1 and 2 time more and more of them on this GPU")
      ->check(CLI::Range(0, 2));
  command.add_option("--tuning", flags.tuning, "A file of tuning records, to follow or to add to");
  command.add_flag("--random-weights", flags.random_weights,
                   "Compile a checkpoint from its config.json alone, for benchmarks");
  command.add_flag("--verbose", flags.verbose, "Print each candidate's time while tuning");
  command.add_flag("--no-fuse", flags.no_fuse, "Store each operator's result, to look at it");
  command.add_option("--dump-passes", flags.dump_passes, "Write the graph after each pass here")
      ->check(NotEmpty())
      ->option_text("DIR");
  return command;
}

CLI::App& AddRun(CLI::App& app, RunFlags& flags) {
  CLI::App& command = *app.add_subcommand("run", "Run a compiled model once");
  AddSessionWithSamples(command, flags.session);
  command.add_option("--output", flags.output, "An .npz file to write; default: print summaries")
      ->group(kForTensors);
  CLI::Option* json = command.add_flag("--json", flags.json, "Print JSON, for a prompt or a text");
  command.add_option("--dump", flags.dump, "Write each launch's definition and outputs here")
      ->check(NotEmpty())
      ->option_text("DIR");
  command.add_flag("--check-finite", flags.check_finite, "Stop at the first NaN or new infinity");

  command.option_defaults()->group(kForDecoders);
  CLI::Option* prompt = command.add_option("--prompt", flags.prompt,
                                           "Text to continue; with none, chat on the terminal");
  CLI::Option* chat = command.add_flag("--chat", flags.chat, "Send the prompt as a user's message");
  command.add_option("--system", flags.system, "The chat's system message")->needs(chat);
  AddPromptIds(command, flags.prompt_ids)->excludes(prompt, chat);
  AddDecoder(command, flags.decoder, "512");
  Request& request = flags.decoder.request;
  command.add_option("--stop", request.stop_strings, "End before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--ignore-end", request.ignore_end_tokens, "Go on after an end token");
  command.add_flag_callback(
      "--echo", [&request] { request.echo = HVM_ECHO_PROMPT; },
      "Give the prompt's tokens too; with --max-tokens 0, only those");
  command.add_flag("--logits", request.logits, "Add each token's logits to the JSON")->needs(json);

  command.option_defaults()->group(kForEncoders);
  CLI::Option* text =
      command.add_option("--text", flags.texts, "Text to embed or score; twice, a pair to score")
          ->allow_extra_args(false)
          ->excludes("--input", "--dim", "--output");
  command.add_flag("--truncate", flags.truncate, "Cut text that exceeds the context")->needs(text);
  command.callback([&] {
    SettleMaxTokens(command, flags.decoder.request);
    flags.session.seed = flags.decoder.seed;
    flags.decoder_flag = GivenFlag(command, kForDecoders);
    flags.encoder_flag = GivenFlag(command, kForEncoders);
    flags.tensor_flag = GivenFlag(command, kForTensors);
  });
  return command;
}

CLI::App& AddBench(CLI::App& app, BenchFlags& flags) {
  CLI::App& command = *app.add_subcommand("bench", "Time a model, with its tensors on the device");
  AddSessionWithSamples(command, flags.session);
  command.add_option("--seconds", flags.seconds, "How long to measure for")
      ->check(AtLeast(0))
      ->capture_default_str();
  command.add_option("--queue", flags.queue, "Runs to enqueue before each wait")
      ->group(kForTensors)
      ->check(AtLeast(1))
      ->capture_default_str();
  command.add_flag("--json", flags.json, "Print JSON");
  CLI::Option* profile = command.add_flag("--profile", flags.profile, "Also time each launch");
  command.add_option("--trace", flags.trace, "A file for the profile, which Perfetto opens")
      ->check(NotEmpty())
      ->needs(profile);

  command.option_defaults()->group(kForDecoders);
  command.add_option("--prompt-tokens", flags.prompt_tokens, "The length of each random prompt")
      ->check(AtLeast(1))
      ->capture_default_str();
  command.add_option("--batch", flags.batch, "Requests at a time")
      ->check(AtLeast(1))
      ->capture_default_str();
  AddDecoder(command, flags.decoder, "128");
  command.add_option("--perplexity", flags.perplexity, "Score this text, and time nothing")
      ->option_text("TEXTFILE")
      ->excludes("--prompt-tokens", "--max-tokens", "--batch", "--seconds", "--input", "--dim",
                 "--queue", "--profile");
  command.callback([&] {
    SettleMaxTokens(command, flags.decoder.request);
    flags.session.seed = flags.decoder.seed;
    flags.decoder_flag = GivenFlag(command, kForDecoders);
    flags.tensor_flag = GivenFlag(command, kForTensors);
  });
  return command;
}

CLI::App& AddVerify(CLI::App& app, VerifyFlags& flags) {
  CLI::App& command =
      *app.add_subcommand("verify", "Check a file, and compare its outputs with expected ones");
  CLI::Option* input = AddSession(command, flags.session);
  CLI::Option* expect =
      command.add_option("--expect", flags.expect, "An .npz file of outputs")->needs(input);
  command
      .add_option("--tolerance", flags.tolerance,
                  "The largest relative L2 error that passes; default: 1e-4, or with --against, "
                  "what suits the builds' types")
      ->check(AtLeast(0));
  CLI::Option* runs =
      command.add_option("--runs", flags.runs, "Runs to check; the third replays a CUDA graph")
          ->check(AtLeast(1))
          ->capture_default_str();
  command.add_flag("--json", flags.json, "Print JSON");

  CLI::Option* against =
      command.add_option("--against", flags.against, "Another build, to compare value by value")
          ->check(NotEmpty())
          ->excludes(expect, runs);
  command.add_option("--against-device", flags.against_device, "The device that runs that build")
      ->needs(against);
  AddDims(command, flags.session.dims, DimForm::kSize)
      ->description("A size for the samples that stand in when there is no --input")
      ->needs(against)
      ->excludes(input);
  command.option_defaults()->group(kForDecoders);
  CLI::Option* prompt =
      command.add_option("--prompt", flags.prompt, "Text for both builds to continue")
          ->needs(against);
  AddPromptIds(command, flags.prompt_ids)->needs(against)->excludes(prompt);
  command.add_option("--max-tokens", flags.max_tokens, "The steps to compare")
      ->check(AtLeast(1))
      ->needs(against)
      ->capture_default_str();
  command.callback([&command, &flags] {
    flags.decoder_flag = GivenFlag(command, kForDecoders);
    if (flags.session.inputs.empty() || !flags.expect.empty() || !flags.against.empty()) return;
    throw CLI::RequiresError("--input", "--expect or --against");
  });
  return command;
}

CLI::App& AddInspect(CLI::App& app, InspectFlags& flags) {
  CLI::App& command = *app.add_subcommand("inspect", "Show what a compiled file holds");
  command.add_option("model", flags.model, "An .hvm file")->required();
  command.add_option("--target", flags.target, "The program to show; default: the file's first");
  command.add_option("--function", flags.function, "Of a decoder: prefill, the default, or decode");
  AddDims(command, flags.dims, DimForm::kSize)->description("A size; default: the typical one");
  CLI::App& views = *command.add_option_group("Views", "In place of the summary");
  views.add_flag("--graph", flags.graph, "The optimised graph");
  views.add_flag("--launches", flags.launches, "Each launch, with its operators and inputs");
  views.add_flag("--memory", flags.memory, "Each buffer's place and lifetime in the arena");
  views.add_flag("--bytecode", flags.bytecode, "The VM's instructions");
  views.add_flag("--json", flags.json, "The summary and the launches, as JSON");
  views.add_flag("--dot", flags.dot, "The launch graph, for Graphviz");
  CLI::Option* html = views.add_option("--html", flags.html, "Write a page with all of it")
                          ->check(NotEmpty())
                          ->option_text("FILE");
  views.add_option("--extract", flags.extract, "Write out the kernels, weights and launch order")
      ->check(NotEmpty())
      ->option_text("DIR");
  views.require_option(0, 1);
  command.add_option("--profile", flags.profile, "For --html: what bench --profile --json printed")
      ->check(NotEmpty())
      ->option_text("FILE")
      ->needs(html);
  return command;
}

// CLI11 would call a misspelt command a missing one, so this checks for the command last.
void RequireCommand(const CLI::App& app, const std::string& choices) {
  if (app.get_subcommands().empty()) throw CLI::RequiredError("A command (" + choices + ")");
}

int Fail(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", message.c_str());
  return kFailure;
}

int Main(int argc, char** argv) {
  CLI::App app("Compiles ONNX models and checkpoints for NVIDIA GPUs and CPUs, and runs them.",
               "hidet-vm");
  app.set_version_flag("--version", std::string("hidet-vm ") + hvm_version() + kBuiltTargets);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return "error: " + std::string(error.what()) + "\nRun with --help for the usage.\n";
  });

  CompileFlags compile_flags;
  RunFlags run_flags;
  BenchFlags bench_flags;
  VerifyFlags verify_flags;
  InspectFlags inspect_flags;
  server::Options serve_options;
  const CLI::App& compile = AddCompile(app, compile_flags);
  const CLI::App& run = AddRun(app, run_flags);
  const CLI::App& bench = AddBench(app, bench_flags);
  const CLI::App& verify = AddVerify(app, verify_flags);
  const CLI::App& inspect = AddInspect(app, inspect_flags);
  CLI::App& serve = *app.add_subcommand("serve", "Serve models over HTTP");
  AddServeFlags(serve, serve_options);
  CLI::App& cache = *app.add_subcommand("cache", "Manage the cache of compiled kernels");
  cache.require_subcommand(0, 1);
  const CLI::App& cache_status = *cache.add_subcommand("status", "Show its place and size");
  const CLI::App& cache_clear = *cache.add_subcommand("clear", "Empty it");

  try {
    app.parse(argc, argv);
    RequireCommand(app, "compile, run, bench, verify, inspect, serve or cache");
    if (cache) RequireCommand(cache, "status or clear");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }

  absl::Status status;
  if (compile) status = CompileCommand(compile_flags);
  if (run) status = RunCommand(run_flags);
  if (bench) status = BenchCommand(bench_flags);
  if (verify) status = VerifyCommand(verify_flags);
  if (inspect) status = InspectCommand(inspect_flags);
  if (serve) server::Serve(serve_options);
  if (cache_status) status = CacheStatusCommand();
  if (cache_clear) status = CacheClearCommand();
  if (!status.ok()) return Fail(std::string(status.message()));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return Fail(std::string("cannot write to standard output: ") + std::strerror(errno));
  }
  return 0;
}

}  // namespace
}  // namespace hvm::cli

int main(int argc, char** argv) {
  try {
    return hvm::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return hvm::cli::Fail("out of memory");
  } catch (const std::exception& error) {
    return hvm::cli::Fail(error.what());
  }
}
