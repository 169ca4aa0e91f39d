#include "tools/cli/inspect/catalog.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "tools/cli/printable.h"

namespace hvm::cli {
namespace {

void AppendPrintable(std::string* text, const std::string& item) { *text += Printable(item); }

bool IsOrderOf(const std::vector<int32_t>& order, const schema::TensorSpec& tensor) {
  std::vector<int32_t> axes(tensor.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return std::ranges::is_permutation(order, axes);
}

// As in {"const f16* in0", "f16* out1", "Index size2"}: the fields of the source's problem struct,
// which are the kernel's parameters in order.
std::vector<std::string> ParameterDeclarations(const std::string& source) {
  const size_t start = std::min(source.find("struct Problem {"), source.size());
  const std::vector<std::string> lines =
      absl::StrSplit(source.substr(start, source.find("HVM_INLINE", start) - start), '\n');
  std::vector<std::string> declarations;
  for (const std::string& line : lines) {
    if (!line.starts_with("  ") || !line.ends_with(';') || line.find('=') != line.npos) continue;
    declarations.push_back(line.substr(2, line.size() - 3));
  }
  return declarations;
}

}  // namespace

absl::StatusOr<Catalog> Catalog::Read(const schema::Container& file,
                                      const schema::Program& program) {
  const auto read = [&](schema::SegmentId id) {
    return id == schema::kNoSegment ? absl::StatusOr<std::string>("") : file.Read(id);
  };
  Catalog catalog;
  catalog.file_ = &file;
  catalog.program_ = &program;
  for (const schema::LaunchInfo& launch : program.launches) catalog.launches_.push_back({launch});
  for (const schema::Kernel& kernel : program.kernels) {
    HVM_ASSIGN_OR_RETURN(catalog.sources_.emplace_back(), read(kernel.source));
  }
  const std::vector<schema::Asset>& assets = file.manifest().assets;
  const auto details =
      std::ranges::find(assets, schema::kDetailsAssetPrefix + program.target, &schema::Asset::name);
  catalog.has_details_ = details != assets.end();
  if (catalog.has_details_) HVM_RETURN_IF_ERROR(catalog.ReadDetails(details->data));
  catalog.FindGroups();
  return catalog;
}

absl::Status Catalog::ReadDetails(schema::SegmentId segment) {
  HVM_ASSIGN_OR_RETURN(const std::string bytes, file_->Read(segment));
  absl::StatusOr<schema::Details> details = schema::DecodeDetails(bytes);
  const auto suits = [](const schema::LaunchDetails& own, const LaunchFacts& launch) {
    return std::ranges::equal(own.placements, launch.outputs, [](auto& placement, auto& output) {
      return IsOrderOf(placement.order, output);
    });
  };
  if (!details.ok() || !std::ranges::equal(details->launches, launches_, suits)) {
    return absl::DataLossError(absl::StrCat(file_->path(), " is malformed: the details of its ",
                                            program_->target, " program do not suit it"));
  }
  for (size_t i = 0; i < launches_.size(); ++i) {
    static_cast<schema::LaunchDetails&>(launches_[i]) = std::move(details->launches[i]);
  }
  headers_ = std::move(details->headers);
  return absl::OkStatus();
}

// A group's launches follow one another in the bytecode, after the views of its buffers.
void Catalog::FindGroups() {
  functions_.assign(launches_.size(), -1);
  groups_.assign(launches_.size(), -1);
  int group = -1;
  for (int function = 0; function < std::ssize(program_->functions); ++function) {
    const LaunchFacts* previous = nullptr;
    for (const schema::Instruction& instruction : program_->functions[function].code) {
      if (instruction.opcode == schema::Opcode::kView) previous = nullptr;
      if (instruction.opcode != schema::Opcode::kLaunch) continue;
      const int64_t index = instruction.operands[1];
      const LaunchFacts& launch = launches_[index];
      if (previous == nullptr || previous->outputs != launch.outputs) {
        ++group;
      }
      previous = &launch;
      functions_[index] = function;
      groups_[index] = group;
    }
  }
}

std::string Catalog::Title(int launch) const {
  std::string title = absl::StrCat("@", launch, " ", Printable(kernel_of(launch).name));
  const std::vector<std::string>& nodes = launches_[launch].nodes;
  if (nodes.empty()) return title;
  return absl::StrCat(title, nodes.size() == 1 ? " (node '" : " (nodes '",
                      absl::StrJoin(nodes, "', '", AppendPrintable), "')");
}

std::string Catalog::Subject(int launch) const {
  const LaunchFacts& info = launches_[launch];
  return info.root_node.empty() && !info.nodes.empty() ? info.nodes.back() : info.root_node;
}

std::string Catalog::Task(int launch) const {
  const LaunchFacts& info = launches_[launch];
  std::string text =
      absl::StrCat("kernel: ", Printable(kernel_of(launch).name),
                   "\noperators: ", absl::StrJoin(info.ops, ", ", AppendPrintable), "\n");
  if (!info.anchor.empty()) absl::StrAppend(&text, "anchor: ", Printable(info.anchor), "\n");
  absl::StrAppend(&text, "schedule: ", Printable(info.schedule), "\nparameters:\n");
  const std::vector<std::string> declarations = ParameterDeclarations(sources_[info.kernel]);
  for (size_t i = 0; i < kernel_of(launch).parameters.size(); ++i) {
    absl::StrAppend(&text, "  ", i, ": ", i < declarations.size() ? declarations[i] : "unnamed");
    if (i < info.arguments.size()) absl::StrAppend(&text, " = ", Printable(info.arguments[i]));
    text += "\n";
  }
  if (info.definition.empty()) {
    return text + "computation: this file has it only as the kernel's source\n";
  }
  text += "computation:\n";
  for (const absl::string_view line : absl::StrSplit(info.definition, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&text, "  ", Printable(std::string(line)), "\n");
  }
  return text;
}

std::vector<std::string> Origins::Next(int launch) {
  std::vector<std::string> inputs = catalog_.launches()[launch].inputs;
  for (std::string& input : inputs) {
    const int named = LaunchNamed(input, catalog_.program());
    if (named < 0) continue;
    const auto latest = latest_.find(catalog_.group_of(named));
    if (latest != latest_.end()) input = absl::StrCat("@", latest->second);
  }
  latest_[catalog_.group_of(launch)] = launch;
  return inputs;
}

bool IsDetails(const schema::Asset& asset) {
  return asset.name.starts_with(schema::kDetailsAssetPrefix);
}

int LaunchNamed(const std::string& origin, const schema::Program& program) {
  int launch = -1;
  const bool is_launch = origin.starts_with('@') && absl::SimpleAtoi(origin.substr(1), &launch) &&
                         launch >= 0 && launch < std::ssize(program.launches);
  return is_launch ? launch : -1;
}

std::string KernelHash(const schema::Kernel& kernel) {
  if (kernel.source == schema::kNoSegment) return "";
  const std::string name = kernel.name.substr(0, kernel.name.find_last_not_of('_') + 1);
  return name.substr(name.rfind('_') + 1);
}

}  // namespace hvm::cli
