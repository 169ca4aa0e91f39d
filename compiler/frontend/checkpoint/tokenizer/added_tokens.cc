#include "compiler/frontend/checkpoint/tokenizer/added_tokens.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <vector>

#include "absl/strings/numbers.h"

namespace hvm::hf {
namespace {

// An entry of `added_tokens`, or an ordered table of them.
using Entry = boost::json::object;
using Entries = boost::json::object;

Entry PlainEntry(const std::string& content, bool special) {
  return {{"content", content},   {"special", special}, {"normalized", !special},
          {"single_word", false}, {"lstrip", false},    {"rstrip", false}};
}

// A bare spelling is a special token.
Entry ReadEntry(const Json& token, bool is_special = false) {
  if (token.is_string()) return PlainEntry(token.Text(), /*special=*/true);
  Entry entry = PlainEntry(token["content"].Text(), is_special || token["special"].Flag());
  for (const char* flag : {"normalized", "single_word", "lstrip", "rstrip"}) {
    if (token[flag]) entry[flag] = token[flag].Flag();
  }
  return entry;
}

std::string ContentOf(const Entry& entry) { return std::string(entry.at("content").as_string()); }

struct SpecialTokens {
  // Later files replace what earlier ones said, and null takes a token away.
  void Read(const Json& file) {
    for (const std::string& key : file.Keys()) {
      const bool is_switch = key.starts_with("add_");  // As add_bos_token is.
      if (key.ends_with("_token") && !is_switch) Name(key, file[key]);
    }
    for (const char* key : {"model_specific_special_tokens", "extra_special_tokens"}) {
      if (file[key].is_array()) continue;
      for (const std::string& name : file[key].Keys()) Name(name, file[key][name]);
    }
    const Json extra = file["extra_special_tokens"];
    if (extra.is_array()) List(extra);
    if (unnamed.empty()) List(file["additional_special_tokens"]);
  }

  void Name(const std::string& name, const Json& token) {
    if (token.is_string() || token.is_object()) {
      named[name] = ReadEntry(token, /*is_special=*/true);
    } else {
      named[name] = nullptr;
    }
  }

  void List(const Json& tokens) {
    for (const Json& token : tokens.Items()) unnamed.push_back(ReadEntry(token));
  }

  std::vector<Entry> All() const {
    std::vector<Entry> all;
    for (const auto& [name, entry] : named) {
      if (entry.is_object()) all.push_back(entry.as_object());
    }
    all.insert(all.end(), unnamed.begin(), unnamed.end());
    return all;
  }

  Entries named = {{"bos_token", nullptr}, {"eos_token", nullptr}, {"unk_token", nullptr},
                   {"sep_token", nullptr}, {"pad_token", nullptr}, {"cls_token", nullptr},
                   {"mask_token", nullptr}};
  std::vector<Entry> unnamed;
};

std::map<int64_t, Entry> ReadDecoder(const Json& decoder) {
  std::map<int64_t, Entry> by_id;
  for (const std::string& key : decoder.Keys()) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(key, &id)) decoder[key].Fail("but its key is not an id");
    by_id[id] = ReadEntry(decoder[key]);
  }
  return by_id;
}

std::map<int64_t, Entry> ReadOlderFiles(const std::string& folder, const Json& file,
                                        const std::vector<Entry>& special) {
  Entries contents;
  for (const Entry& entry : special) contents[ContentOf(entry)];
  std::map<int64_t, Entry> by_id;
  const Json ids = Json::ReadIfPresent(folder + "/added_tokens.json");
  for (const std::string& content : ids.Keys()) {
    by_id[ids[content].Integer()] = PlainEntry(content, contents.contains(content));
  }
  for (const Json& token : file["added_tokens"].Items())
    by_id[token["id"].Integer()] = ReadEntry(token);
  return by_id;
}

}  // namespace

GatheredTokens GatherTokens(const std::string& folder, const TokenizerClass& tokenizer_class,
                            const Json& settings, const Json& file) {
  // With a decoder, special_tokens_map.json and added_tokens.json are not read.
  const Json decoder = settings["added_tokens_decoder"];
  SpecialTokens special;
  special.Name("pad_token", file["padding"]["pad_token"]);
  special.Read(Json::Parse(tokenizer_class.default_tokens, std::string(tokenizer_class.name)));
  special.Read(settings);
  if (!decoder) special.Read(Json::ReadIfPresent(folder + "/special_tokens_map.json"));
  const std::vector<Entry> all_special = special.All();

  GatheredTokens tokens;
  Entries named_contents;
  for (const auto& [name, entry] : special.named) {
    if (entry.is_null()) continue;
    named_contents[tokens.named[name] = ContentOf(entry.as_object())];
  }

  Entries added;  // By content. A token that comes again keeps its place, and takes the new flags.
  if (tokenizer_class.is_generic()) {
    for (const Json& token : file["added_tokens"].Items())
      added[token["content"].Text()] = ReadEntry(token);
  }
  for (auto& [id, entry] :
       decoder ? ReadDecoder(decoder) : ReadOlderFiles(folder, file, all_special)) {
    boost::json::value& place = added[ContentOf(entry)];
    if (place.is_object() && place.as_object() == entry) continue;
    if (named_contents.contains(ContentOf(entry))) entry["special"] = true;
    place = entry;
  }
  for (const Entry& entry : all_special) {
    const std::string content = ContentOf(entry);
    added.emplace(content, entry);
    if (tokenizer_class.resets_special_tokens)
      added[content] = PlainEntry(content, /*special=*/true);
  }
  for (const auto& [content, entry] : added) tokens.added.push_back(entry);
  return tokens;
}

}  // namespace hvm::hf
