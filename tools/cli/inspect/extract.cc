// docs/inspecting.md describes the folder.
#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "schema/disassembler.h"
#include "tools/cli/files.h"
#include "tools/cli/inspect/view_json.h"

namespace hvm::cli {
namespace {

// By DType.
constexpr std::array<const char*, kDTypeCount> kSafetensorsTypes = {
    "BOOL", "I8",  "I16", "I32",  "I64", "U8",  "U16",
    "U32",  "U64", "F16", "BF16", "F32", "F64", "F8_E4M3"};

// `wanted` or, if that is taken, the same with a number.
std::string Claim(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted;
  for (int i = 2; !taken.insert(name).second; ++i) name = absl::StrCat(wanted, "-", i);
  return name;
}

// A path that stays within the folder, whatever the file says.
std::filesystem::path InnerPath(const std::string& path) {
  std::filesystem::path inner;
  for (const absl::string_view part : absl::StrSplit(path, '/'))
    inner /= FileName(std::string(part));
  return inner;
}

JsonObject GemmJson(const schema::Gemm& gemm) {
  return {{"operand_type", Name(gemm.operand_type)},
          {"result_type", Name(gemm.result_type)},
          {"tf32", gemm.tf32},
          {"transposed_b", gemm.transposed_b},
          {"has_bias", gemm.has_bias},
          {"has_addend", gemm.has_addend}};
}

class Extractor {
 public:
  Extractor(const View& view, std::filesystem::path folder)
      : view_(view),
        catalog_(view.catalog),
        program_(catalog_.program()),
        folder_(std::move(folder)) {}

  absl::Status Run() && {
    HVM_RETURN_IF_ERROR(MakeEmptyFolder(folder_));
    HVM_RETURN_IF_ERROR(WriteWholeFile(folder_ / "bytecode.txt", {Disassemble(program_)}));
    if (program_.graph != schema::kNoSegment)
      HVM_RETURN_IF_ERROR(Copy(program_.graph, "graph.txt"));
    for (const auto& [path, text] : catalog_.headers()) {
      HVM_RETURN_IF_ERROR(WriteWholeFile(folder_ / "include" / InnerPath(path), {text}));
    }
    for (const schema::Asset& asset : catalog_.file().manifest().assets) {
      if (!IsDetails(asset))
        HVM_RETURN_IF_ERROR(Copy(asset.data, "assets" / InnerPath(asset.name)));
    }
    JsonArray kernels;
    for (int kernel = 0; kernel < std::ssize(program_.kernels); ++kernel) {
      HVM_ASSIGN_OR_RETURN(kernels.emplace_back(nullptr), WriteKernel(kernel));
    }
    HVM_RETURN_IF_ERROR(WriteWeights());
    // This comes last, so a folder that has it is whole.
    return WriteWholeFile(folder_ / "run.json", {Indented(RunJson(std::move(kernels))), "\n"});
  }

 private:
  absl::Status Copy(schema::SegmentId segment, const std::filesystem::path& path) const {
    HVM_ASSIGN_OR_RETURN(const std::string bytes, catalog_.file().Read(segment));
    return WriteWholeFile(folder_ / path, {bytes});
  }

  absl::StatusOr<JsonObject> WriteKernel(int index) {
    const schema::Kernel& kernel = program_.kernels[index];
    const bool is_cpu = program_.target == "cpu";
    const std::string stem = Claim("kernels/" + FileName(kernel.name), stems_);
    constexpr std::array kKinds = {"pointer", "i32", "i64"};
    JsonObject json = {
        {"name", kernel.name},
        {"parameters",
         List(kernel.parameters, [&](auto kind) { return kKinds[static_cast<int>(kind)]; })},
        {"block", kernel.threads},
        {"cluster", JsonArray{kernel.cluster_x, kernel.cluster_y, kernel.cluster_z}},
        {"shared_bytes", kernel.shared_bytes}};
    if (kernel.gemm) json["gemm"] = GemmJson(*kernel.gemm);
    if (kernel.binary != schema::kNoSegment) {
      const auto [binary, is_new] = binaries_.try_emplace(kernel.binary);
      if (is_new) {
        binary->second = is_cpu ? Claim("kernels/all", stems_) + ".so"
                                : stem + (program_.target.starts_with("sm_") ? ".cubin" : ".ptx");
        HVM_RETURN_IF_ERROR(Copy(kernel.binary, binary->second));
      }
      json["binary"] = binary->second;
    }
    if (kernel.ptx != schema::kNoSegment) {
      HVM_RETURN_IF_ERROR(Copy(kernel.ptx, stem + ".ptx"));
      json["ptx"] = stem + ".ptx";
    }
    if (kernel.source != schema::kNoSegment) {
      const std::string source = stem + (is_cpu ? ".cc" : ".cu");
      HVM_RETURN_IF_ERROR(Copy(kernel.source, source));
      json["source"] = source;
    }
    const auto& launches = catalog_.launches();
    if (const auto first = std::ranges::find(launches, index, &LaunchFacts::kernel);
        first != launches.end()) {
      HVM_RETURN_IF_ERROR(WriteWholeFile(
          folder_ / (stem + ".txt"), {catalog_.Task(static_cast<int>(first - launches.begin()))}));
      json["task"] = stem + ".txt";
    }
    return json;
  }

  // The widest types come first, which keeps every weight aligned.
  absl::Status WriteWeights() {
    std::set<std::string> taken = {"__metadata__"};
    std::multimap<int, size_t, std::greater<>> by_width;
    for (const schema::Weight& weight : program_.weights) {
      by_width.emplace(ByteSize(weight.dtype), weight_keys_.size());
      weight_keys_.push_back(Claim(AsUtf8(weight.name), taken));
    }
    JsonObject header;
    size_t offset = 0;
    for (const auto& [width, index] : by_width) {
      const schema::Weight& weight = program_.weights[index];
      const size_t bytes = catalog_.file().segments()[weight.data].bytes;
      header[weight_keys_[index]] =
          JsonObject{{"dtype", kSafetensorsTypes[static_cast<int>(weight.dtype)]},
                     {"shape", List(weight.shape)},
                     {"data_offsets", JsonArray{offset, offset + bytes}}};
      offset += bytes;
    }
    std::string text = OneLine(header);
    text.append(-text.size() % sizeof(uint64_t), ' ');
    const uint64_t length = text.size();
    return StreamWholeFile(folder_ / "weights.safetensors", [&](const WritePart& write) {
      HVM_RETURN_IF_ERROR(write({reinterpret_cast<const char*>(&length), sizeof(length)}));
      HVM_RETURN_IF_ERROR(write(text));
      const auto write_piece = [&](std::span<const std::byte> piece) {
        return write({reinterpret_cast<const char*>(piece.data()), piece.size()});
      };
      for (const auto& [width, index] : by_width) {
        HVM_RETURN_IF_ERROR(catalog_.file().Stream(program_.weights[index].data, write_piece));
      }
      return absl::OkStatus();
    });
  }

  Json ArgumentJson(const DryRun::Argument& argument) const {
    using enum DryRun::Argument::Kind;
    if (argument.kind == kInteger) return argument.offset;
    constexpr std::array kBuffers = {"", "weight", "arena", "status", "input", "output"};
    JsonObject json = {{"buffer", kBuffers[static_cast<int>(argument.kind)]}};
    if (argument.kind == kWeight) json["name"] = weight_keys_.at(argument.index);
    if (argument.kind == kInput) json["name"] = view_.signature().inputs[argument.index].name;
    if (argument.kind == kOutput) json["name"] = view_.signature().outputs[argument.index].name;
    json.insert({{"offset", argument.offset}, {"bytes", argument.bytes}});
    return json;
  }

  JsonObject CommandJson(const DryRun::Command& command) const {
    const JsonArray arguments =
        List(command.arguments, [&](const auto& argument) { return ArgumentJson(argument); });
    if (command.launch < 0) return {{"kernel", nullptr}, {"arguments", arguments}};
    const LaunchFacts& info = catalog_.launches()[command.launch];
    return {{"kernel", info.kernel},
            {"launch", command.launch},
            {"nodes", List(info.nodes)},
            {"grid", List(command.grid)},
            {"arguments", arguments}};
  }

  JsonObject RunJson(JsonArray kernels) const {
    JsonObject json = {{"target", program_.target},
                       {"features", List(program_.features)},
                       {"function", program_.functions[view_.function].name},
                       {"dims", nullptr},
                       {"inputs", List(view_.signature().inputs, TensorJson)},
                       {"outputs", List(view_.signature().outputs, TensorJson)},
                       {"arena_bytes", nullptr},
                       {"messages", List(program_.messages)},
                       {"kernels", std::move(kernels)},
                       {"commands", nullptr}};
    if (!view_.run) return json;
    const DryRun& run = *view_.run;
    json["dims"] = Table(run.sizes);
    for (size_t i = 0; i < run.input_shapes.size(); ++i)
      json["inputs"].at(i).at("shape") = List(run.input_shapes[i]);
    for (size_t i = 0; i < run.output_shapes.size(); ++i)
      json["outputs"].at(i).at("shape") = List(run.output_shapes[i]);
    json["arena_bytes"] = run.arena_bytes;
    json["commands"] =
        List(run.commands, [&](const auto& command) { return CommandJson(command); });
    return json;
  }

  const View& view_;
  const Catalog& catalog_;
  const schema::Program& program_;
  std::filesystem::path folder_;
  std::set<std::string> stems_;
  std::map<schema::SegmentId, std::string> binaries_;
  std::vector<std::string> weight_keys_;  // Of each weight. Their names need not be distinct.
};

}  // namespace

absl::Status Extract(const View& view, const std::string& folder) {
  return Extractor(view, folder).Run();
}

}  // namespace hvm::cli
