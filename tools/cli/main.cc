// The command line of hidet-vm: its flags, and its exit codes.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <vector>

#include "hvm/hvm.h"
#include "schema/base/status.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/compile.h"
#include "tools/cli/files.h"
#include "tools/cli/flags/at_least.h"
#include "tools/cli/flags/build_flags.h"
#include "tools/cli/flags/common_flags.h"
#include "tools/cli/flags/constraint_flags.h"
#include "tools/cli/flags/decoder_flags.h"
#include "tools/cli/flags/serve_flags.h"
#include "tools/cli/flags/text_file.h"
#include "tools/cli/printable.h"
#include "tools/server/server.h"

namespace hvm::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr const char* kBuiltTargets = HVM_CUDA ? " (CUDA and CPU)" : " (CPU only)";

// Returns --input.
CLI::Option* AddSession(CLI::App& command, SessionFlags& flags, const char* model_help) {
  command.add_option("model", flags.model, model_help)->required();
  command.add_option("--device", flags.device, "cpu, cuda, cuda:N or auto; default: as compiled");
  command.add_option("--threads", flags.threads, "CPU threads; default: one for each core")
      ->check(AtLeast(1));
  command.add_flag("--no-graphs", flags.no_graphs, "Launch kernels singly, with no CUDA graph");
  return command.add_option("--input", flags.inputs, "The model's inputs; may be repeated")
      ->allow_extra_args(false)
      ->option_text("FILE.npz|NAME=FILE.npy");
}

// For run and bench.
void AddSessionOrSource(CLI::App& command, SessionFlags& flags, BuildFlags& build) {
  AddSession(command, flags, "An .hvm file, or a hub name, folder, .onnx or .gguf to compile")
      ->group(kForTensors);
  AddDims(command, flags.dims, DimForm::kRange)
      ->group(kForTensors)
      ->description(
          "A size for the samples that stand in for --input; for a source, as in compile");
  const std::string group = command.option_defaults()->get_group();
  command.option_defaults()->group(kForSources);
  AddBuildOptions(command, build);
  command.option_defaults()->group(group);
}

// The library checks the sampling's ranges.
CLI::Option* AddPromptIds(CLI::App& command, std::vector<int32_t>& ids) {
  return command.add_option("--prompt-ids", ids, "Token ids to continue")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("ID[,ID...]");
}

CLI::App& AddCompile(CLI::App& app, CompileFlags& flags) {
  CLI::App& command = *app.add_subcommand("compile", "Compile a model into one .hvm file");
  command.add_option("source", flags.source, "A hub name, a folder, or an .onnx or .gguf file")
      ->required();
  command
      .add_option("-o,--output", flags.output,
                  "The .hvm file to write; default: the source's name, here")
      ->check(NotEmpty());
  AddBuild(command, flags.build);
  command.add_option("--dump-passes", flags.dump_passes, "Write the graph after each pass here")
      ->check(NotEmpty())
      ->option_text("DIR");
  return command;
}

CLI::App& AddRun(CLI::App& app, RunFlags& flags, BuildFlags& build) {
  CLI::App& command = *app.add_subcommand("run", "Run a model once, or chat with it");
  AddSessionOrSource(command, flags.session, build);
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
  command.add_option("--system", flags.system, "The chat's system message");
  command
      .add_option_function<std::string>(
          "--chat-template",
          [&flags](const std::string& path) {
            flags.decoder.generator.chat_template = ReadFlagFile("--chat-template", path);
          },
          "A Jinja template in place of the model's own")
      ->option_text("FILE");
  AddPromptIds(command, flags.prompt_ids)->excludes(prompt, chat);
  AddDecoder(command, flags.decoder, "512, and no limit on a terminal's chat");
  Request& request = flags.decoder.request;
  command.add_option("--stop", request.stop_strings, "End before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--ignore-end", request.ignore_end_tokens, "Go on after an end token");
  command.add_flag_callback(
      "--echo", [&request] { request.echo = HVM_ECHO_PROMPT; },
      "Give the prompt's tokens too; with --max-tokens 0, only those");
  command.add_flag("--logits", request.logits, "Add each token's logits to the JSON")->needs(json);
  AddConstraints(command, request.constraint);

  command.option_defaults()->group(kForEncoders);
  CLI::Option* text =
      command.add_option("--text", flags.texts, "Text to embed or score; twice, a pair to score")
          ->allow_extra_args(false)
          ->excludes("--input", "--dim", "--output");
  command.add_flag("--truncate", flags.truncate, "Cut text that exceeds the context")->needs(text);
  command.callback([&] {
    SettleBuild(command, flags.session, build);
    SettleMaxTokens(command, flags.decoder.request);
    flags.session.seed = flags.decoder.seed;
    flags.decoder_flag = GivenFlag(command, kForDecoders);
    for (const char* flag : {"--system", "--chat-template"}) {
      const bool has_plain_prompt = !flags.chat && (flags.prompt || !flags.prompt_ids.empty());
      if (has_plain_prompt && command.count(flag) > 0) throw CLI::RequiresError(flag, "--chat");
    }
    flags.encoder_flag = GivenFlag(command, kForEncoders);
    flags.tensor_flag = GivenFlag(command, kForTensors);
  });
  return command;
}

CLI::App& AddBench(CLI::App& app, BenchFlags& flags, BuildFlags& build) {
  CLI::App& command = *app.add_subcommand("bench", "Time a model, with its tensors on the device");
  AddSessionOrSource(command, flags.session, build);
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
  AddConstraints(command, flags.decoder.request.constraint);
  command.add_option("--perplexity", flags.perplexity, "Score this text, and time nothing")
      ->option_text("TEXTFILE")
      ->excludes("--prompt-tokens", "--max-tokens", "--batch", "--seconds", "--input", "--dim",
                 "--queue", "--profile", "--json-object", "--json-schema", "--regex", "--grammar",
                 "--choice");
  command.callback([&] {
    SettleBuild(command, flags.session, build);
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
  CLI::Option* input = AddSession(command, flags.session, "An .hvm file");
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
  command.add_option("--function", flags.function,
                     "Of a decoder: prefill, the default, decode or sample");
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

CLI::App& AddServe(CLI::App& app, server::Options& options, BuildFlags& build) {
  CLI::App& command = *app.add_subcommand("serve", "Serve models over HTTP");
  AddServeFlags(command, options);
  command.option_defaults()->group(kForSources);
  AddBuild(command, build);
  command.callback([&] {
    SettleServe(options);
    if (std::ranges::all_of(options.models, IsCompiled, &server::ModelFile::path))
      RefuseBuild(command, options.models.front().path);
  });
  return command;
}

absl::Status ServeCommand(server::Options& options, const BuildFlags& build) {
  std::vector<std::string*> paths;
  for (server::ModelFile& model : options.models) paths.push_back(&model.path);
  return WithCompiled(paths, build, options.device, [&] {
    server::Serve(options);
    return absl::OkStatus();
  });
}

// Likewise for run and bench. The file that one writes, `output`, must not be its source.
template <typename Flags>
absl::Status SessionCommand(absl::Status (*command)(const Flags&), Flags& flags,
                            const BuildFlags& build, const std::string& output) {
  HVM_RETURN_IF_ERROR(RequireDistinct(output, flags.session.model));
  return WithCompiled({&flags.session.model}, build, flags.session.device,
                      [&] { return command(flags); });
}

// CLI11 would call a misspelt command a missing one, so this checks for the command last.
void RequireCommand(const CLI::App& app, const std::string& choices) {
  if (app.get_subcommands().empty()) throw CLI::RequiredError("A command (" + choices + ")");
}

int Fail(const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", Inert(message).c_str());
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
  BuildFlags build;
  const CLI::App& compile = AddCompile(app, compile_flags);
  const CLI::App& run = AddRun(app, run_flags, build);
  const CLI::App& bench = AddBench(app, bench_flags, build);
  const CLI::App& verify = AddVerify(app, verify_flags);
  const CLI::App& inspect = AddInspect(app, inspect_flags);
  const CLI::App& serve = AddServe(app, serve_options, build);
  CLI::App& cache = *app.add_subcommand("cache", "Manage the cache of compiled kernels and models");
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
  if (run) status = SessionCommand(RunCommand, run_flags, build, run_flags.output);
  if (bench) status = SessionCommand(BenchCommand, bench_flags, build, bench_flags.trace);
  if (verify) status = VerifyCommand(verify_flags);
  if (inspect) status = InspectCommand(inspect_flags);
  if (serve) status = ServeCommand(serve_options, build);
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
