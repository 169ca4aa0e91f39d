// For protocols whose answer is a list of blocks: a run of reasoning or of text, or one call.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/server/conversation/generate.h"

namespace hvm::server {

// Joins one choice's parts into blocks, and tells its subclass as each opens, grows and closes.
class BlockWriter : public AnswerWriter {
 public:
  explicit BlockWriter(bool streams) : streams_(streams) {}

  std::string Add(const Delta& delta, const Usage& usage) override {
    if (usage.completion_tokens == 1) Begin(usage);
    for (const Part& part : delta.parts) {
      if (count_ == 0 || part.kind != block_.kind || !part.tool.empty()) {
        if (count_ > 0) Close(block_);
        block_ = {part.kind, "", part.tool};
        ++count_;
        Open(block_);
      }
      block_.text += part.text;
      block_.ends_call = part.ends_call;
      Extend(block_, part.text);
    }
    finish_ = delta.finish;
    if (finish_ != Finish::kNotYet && count_ > 0) Close(block_);
    return TakeEvents();
  }

 protected:
  virtual void Begin(const Usage& usage) = 0;
  virtual void Open(const Part& block) = 0;
  virtual void Extend(const Part& block, const std::string& piece) = 0;
  virtual void Close(const Part& block) = 0;

  bool streams() const { return streams_; }
  size_t index() const { return count_ - 1; }  // Of the latest block.
  Finish finish() const { return finish_; }

  // Adds an event of this name and `type`, if the answer streams.
  void Emit(const std::string& type, const JsonObject& members) {
    if (!streams_) return;
    JsonObject event = {{"type", type}};
    event.insert(members.begin(), members.end());
    events_ += Event(Dump(std::move(event)), type);
  }
  std::string TakeEvents() { return std::exchange(events_, {}); }

 private:
  const bool streams_;
  Part block_ = {};
  size_t count_ = 0;
  Finish finish_ = Finish::kNotYet;
  std::string events_;
};

}  // namespace hvm::server
