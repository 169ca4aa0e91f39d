#include "compiler/frontend/checkpoint/gguf/names.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/frontend/checkpoint/regex.h"
#include "compiler/ir/graph.h"

namespace hvm::hf::gguf {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kPartEnding = "-00001-of-00003.gguf";

bool IsPart(const std::string& name) {
  return Regex(R"(-\d{5}-of-(?!0{5})\d{5}\.gguf\z)").Search(name).value_or(false);
}

// In lower case, without its folder, its part's number and its extension.
std::string StemOf(const std::string& model) {
  const size_t end = model.size() - (IsPart(model) ? kPartEnding : kExtension).size();
  return absl::AsciiStrToLower(model.substr(0, end).substr(model.rfind('/', end) + 1));
}

// Those whose names end with the tag, as a word: F16 is not BF16, nor Q6_K Q6_K_L. If there are
// none, those that have it elsewhere.
std::vector<std::string> Tagged(const std::vector<std::string>& models, const std::string& tag) {
  const std::string word = "\\Q" + absl::AsciiStrToLower(tag) + "\\E";
  for (const char* after : {"$", "[-.]"}) {
    const Regex pattern("(^|[-._])" + word + after);
    std::vector<std::string> found = models;
    std::erase_if(found, [&](const std::string& model) {
      return !pattern.Search(StemOf(model)).value_or(false) && !("/" + model).ends_with("/" + tag);
    });
    if (!found.empty()) return found;
  }
  return {};
}

}  // namespace

std::vector<std::string> PartNames(const std::string& name) {
  if (!IsPart(name)) return {name};
  const std::string start = name.substr(0, name.size() - kPartEnding.size());
  const int count = std::stoi(name.substr(name.rfind('-') + 1));
  std::vector<std::string> names;
  for (int part = 1; part <= count; ++part)
    names.push_back(absl::StrFormat("%s-%05d-of-%05d.gguf", start, part, count));
  return names;
}

std::vector<std::string> ModelsAmong(const std::vector<std::string>& files) {
  const Regex accessory("mmproj|^(eagle3|mtp)-|(^|[-._])imatrix(_unsloth)?$");
  std::vector<std::string> models;
  for (const std::string& file : files) {
    if (!file.ends_with(kExtension) || accessory.Search(StemOf(file)).value_or(false)) continue;
    if (!IsPart(file) || absl::StrContains(file, "-00001-of-")) models.push_back(file);
  }
  std::ranges::sort(models);
  return models;
}

std::string Choose(const std::vector<std::string>& models, const std::string& tag,
                   const std::string& place) {
  if (models.empty()) throw ir::GraphError(place + " has no model in GGUF");
  std::vector<std::string> found = tag.empty() ? models : Tagged(models, tag);
  if (tag.empty() && found.size() > 1) found = Tagged(models, "Q4_K_M");
  if (tag.empty() && found.empty()) found = Tagged(models, "Q8_0");
  // Some publishers give each file both whole and in parts, or also with a prefix such as UD-.
  std::ranges::stable_sort(found, {},
                           [](const std::string& model) { return StemOf(model).size(); });
  const auto is_rival = [&](const std::string& model) {
    return StemOf(model) != StemOf(found.front()) && !absl::StrContains(StemOf(model), "-ud-");
  };
  if (!found.empty() && std::ranges::none_of(found, is_rival)) return found.front();
  throw ir::GraphError(absl::StrCat(place, " has ", found.empty() ? "no" : "more than one",
                                    " GGUF model tagged ", tag.empty() ? "Q4_K_M or Q8_0" : tag,
                                    "; name one of these, or the end of its name: ",
                                    absl::StrJoin(found.empty() ? models : found, ", ")));
}

}  // namespace hvm::hf::gguf
