// The post-processor: the special tokens around one text or a pair, and their type ids.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "vm/text/tokenizer.h"
#include "vm/text/tokenizer/settings.h"

namespace hvm::text {

class Frame {
 public:
  using TokenFinder = absl::FunctionRef<std::optional<int32_t>(std::string_view)>;

  // `overrides` are those of Tokenizer::Load.
  Frame(const Settings& post_processor, const Settings& overrides, TokenFinder find);

  bool truncates_start() const { return truncates_start_; }

  // `texts` holds the ids of one text or two.
  absl::StatusOr<Encoding> Apply(std::vector<std::vector<int32_t>> texts,
                                 const EncodeOptions& options) const;

 private:
  enum Source : uint8_t { kFirst, kSecond, kSpecial };

  struct Slot {
    Source source;
    int32_t type_id = 0;
    int32_t special_id = 0;
  };

  static std::vector<Slot> LoadTemplate(const Settings& pieces, const Settings& special_tokens,
                                        TokenFinder find, bool pair);

  std::vector<Slot> single_ = {{kFirst}};
  std::vector<Slot> pair_ = {{kFirst}, {kSecond, 1}};
  bool truncates_start_;
  bool has_types_;
};

}  // namespace hvm::text
