// The models that are served, each with what runs it and the bound on its queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "hvm/hvm.hpp"
#include "tools/server/admission.h"
#include "tools/server/conversation/chat_style.h"
#include "tools/server/metrics.h"
#include "tools/server/options.h"
#include "tools/server/runners.h"

namespace hvm::server {

enum class Task : uint8_t { kTensors, kGenerate, kEmbed, kScore };

// As in "generates text".
const char* Describe(Task task);

// The special tokens that a tokenizer puts first and last in every text, if it does.
struct TokenFrame {
  std::optional<int32_t> first;
  std::optional<int32_t> last;
};

struct ServedModel {
  ServedModel(const ModelFile& file, const Options& options);

  void Report(Exposition& exposition) const;

  const std::string name;
  const Model model;
  const Task task;
  Admission admission;

  // For a decoder.
  std::optional<Generator> generator;
  std::atomic<uint64_t> groups = 0;  // Numbers its requests.
  bool has_tokenizer = false;
  ChatStyle chat_style;
  Histogram time_to_first_token;
  Histogram time_between_tokens;

  // For any other model.
  std::unique_ptr<Runners> runners;
  std::optional<TokenFrame> frame;  // For an embedder with a tokenizer.
};

class Catalog {
 public:
  explicit Catalog(const Options& options);

  const std::list<ServedModel>& models() const { return models_; }
  int64_t load_time() const { return load_time_; }  // In Unix time.

  // These refuse a name that is not served.
  ServedModel& Find(const std::string& name);
  // The name may be left out if only one model has the task.
  ServedModel& Find(const std::optional<std::string>& name, Task task);

 private:
  std::list<ServedModel> models_;
  int64_t load_time_;
};

}  // namespace hvm::server
