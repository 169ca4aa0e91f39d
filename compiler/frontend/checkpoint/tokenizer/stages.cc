#include "compiler/frontend/checkpoint/tokenizer/stages.h"

#include <boost/json/value.hpp>

namespace hvm::hf {

Stage OfType(const char* type) { return {{"type", type}}; }

Stage SequenceOf(const char* members, const std::vector<Stage>& steps) {
  return {{"type", "Sequence"}, {members, boost::json::array(steps.begin(), steps.end())}};
}

Stage Replacing(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", Stage{{"String", from}}}, {"content", to}};
}

Stage SplitAt(const char* kind, const char* pattern, const char* behavior) {
  return {{"type", "Split"}, {"pattern", Stage{{kind, pattern}}}, {"behavior", behavior}};
}

Stage ByteLevelStage(bool adds_space, bool splits) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", adds_space}, {"use_regex", splits}};
}

Stage SentencePieceDecoder(bool strips_space) {
  std::vector<Stage> steps = {Replacing("▁", " "), OfType("ByteFallback"), OfType("Fuse")};
  if (strips_space)
    steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return SequenceOf("decoders", steps);
}

Stage BpeModel(bool byte_fallback) {
  return {{"type", "BPE"},
          {"dropout", nullptr},
          {"unk_token", nullptr},
          {"continuing_subword_prefix", nullptr},
          {"end_of_word_suffix", nullptr},
          {"fuse_unk", byte_fallback},
          {"byte_fallback", byte_fallback},
          {"ignore_merges", false}};
}

}  // namespace hvm::hf
