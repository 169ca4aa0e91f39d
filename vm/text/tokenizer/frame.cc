#include "vm/text/tokenizer/frame.h"

#include <algorithm>
#include <utility>

namespace hvm::text {
namespace {

// From ["[CLS]", 101].
int32_t SpecialId(const Settings& settings) {
  const std::vector<Settings> pair = settings.Items();
  if (pair.size() == 2) return pair[1].Index();
  settings.Fail("expected a token and its id");
  return 0;
}

// The shorter of a pair keeps up to half of the room, and the longer takes the rest.
void Truncate(std::vector<std::vector<int32_t>>& texts, size_t room, bool from_start) {
  const auto cut = [&](std::vector<int32_t>& ids, size_t kept) {
    if (ids.size() <= kept) return;
    if (from_start) ids.erase(ids.begin(), ids.end() - static_cast<ptrdiff_t>(kept));
    ids.resize(kept);
  };
  std::vector<int32_t>* longer = &texts.back();
  if (texts.size() == 2) {
    std::vector<int32_t>* shorter = &texts.front();
    if (shorter->size() > longer->size()) std::swap(shorter, longer);
    cut(*shorter, room / 2);
    room -= shorter->size();
  }
  cut(*longer, room);
}

}  // namespace

Frame::Frame(const Settings& post_processor, const Settings& overrides, TokenFinder find)
    : truncates_start_(overrides["truncation_side"].Text("right") == "left"),
      has_types_(overrides["token_type_ids"].Flag(true)) {
  bool framed = false;
  for (const Settings& step : Steps(post_processor, "processors")) {
    const std::string type = step["type"].Text();
    if (type == "ByteLevel") continue;  // It changes only offsets.
    if (std::exchange(framed, true)) step.Refuse(Quoted(type) + " after another template");
    if (type == "TemplateProcessing") {
      single_ = LoadTemplate(step["single"], step["special_tokens"], find, /*pair=*/false);
      pair_ = LoadTemplate(step["pair"], step["special_tokens"], find, /*pair=*/true);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      const Slot separator{kSpecial, 0, SpecialId(step["sep"])};
      single_ = pair_ = {{kSpecial, 0, SpecialId(step["cls"])}, {kFirst}, separator};
      const int32_t second_type = type == "BertProcessing" ? 1 : 0;
      if (type == "RobertaProcessing") pair_.push_back(separator);
      pair_.push_back({kSecond, second_type});
      pair_.push_back({kSpecial, second_type, separator.special_id});
    } else {
      step.Refuse(Quoted(type));
    }
  }
}

std::vector<Frame::Slot> Frame::LoadTemplate(const Settings& pieces, const Settings& special_tokens,
                                             TokenFinder find, bool pair) {
  constexpr size_t kMaxSlots = 256;
  std::vector<Slot> slots;
  for (const Settings& piece : pieces.Items()) {
    if (slots.size() > kMaxSlots) break;
    const Settings token = piece["SpecialToken"];
    if (token.present() && !special_tokens.present()) {
      const std::optional<int32_t> id = find(token["id"].Text());
      if (!id) token.Fail(Quoted(token["id"].Text()), " is not in the vocabulary");
      slots.push_back({kSpecial, token["type_id"].Index(), id.value_or(0)});
      continue;
    }
    if (token.present()) {
      for (const Settings& id : special_tokens[token["id"].Text()]["ids"].Items()) {
        slots.push_back({kSpecial, token["type_id"].Index(), id.Index()});
      }
      continue;
    }
    const Settings text = piece["Sequence"];
    const std::string name = text["id"].Text();
    if (name != "A" && !(name == "B" && pair)) text.Fail("there is no text ", Quoted(name));
    slots.push_back({name == "A" ? kFirst : kSecond, text["type_id"].Index()});
  }
  pieces.Limit(slots.size(), "or more tokens and texts", kMaxSlots);
  return slots;
}

absl::StatusOr<Encoding> Frame::Apply(std::vector<std::vector<int32_t>> texts,
                                      const EncodeOptions& options) const {
  std::vector<Slot> slots = texts.size() == 2 ? pair_ : single_;
  const auto is_special = [](const Slot& slot) { return slot.source == kSpecial; };
  if (!options.add_special_tokens) std::erase_if(slots, is_special);

  Encoding encoding;
  if (options.max_length) {
    const auto count = [&](auto source) -> size_t {
      return std::ranges::count(slots, source, &Slot::source);
    };
    const size_t specials = count(kSpecial);
    if (*options.max_length < specials) {
      return vm::Invalid("a length of ", *options.max_length, " has no room for the tokenizer's ",
                         specials, " special tokens");
    }
    const auto repeats = std::max<size_t>({1, count(kFirst), count(kSecond)});
    for (const auto& text : texts) encoding.dropped += text.size();
    Truncate(texts, (*options.max_length - specials) / repeats, truncates_start_);
    for (const auto& text : texts) encoding.dropped -= text.size();
  }
  for (const Slot& slot : slots) {
    if (is_special(slot)) {
      encoding.ids.push_back(slot.special_id);
    } else {
      encoding.ids.insert(encoding.ids.end(), texts[slot.source].begin(), texts[slot.source].end());
    }
    encoding.type_ids.resize(encoding.ids.size(), has_types_ ? slot.type_id : 0);
  }
  return encoding;
}

}  // namespace hvm::text
