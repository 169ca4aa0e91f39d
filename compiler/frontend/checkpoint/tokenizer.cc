#include "compiler/frontend/checkpoint/tokenizer.h"

#include <filesystem>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/mapped_file.h"

namespace hvm::hf {

void AddTokenizer(const std::string& folder, schema::LanguageModel& model,
                  std::map<std::string, std::string>& assets) {
  const Json config = Json::ReadIfPresent(folder + "/tokenizer_config.json");
  const Json chat = config["chat_template"].Or(
      Json::ReadIfPresent(folder + "/chat_template.json")["chat_template"]);
  if (chat.is_string()) assets[schema::kChatTemplateAsset] = chat.Text();
  for (const Json& named : chat.is_array() ? chat.Items() : std::vector<Json>()) {
    if (named["name"].Text() == "default")
      assets[schema::kChatTemplateAsset] = named["template"].Text();
  }
  for (const char* asset : {schema::kTokenizerAsset, schema::kChatTemplateAsset}) {
    const std::string path = folder + "/" + asset;
    if (std::error_code error; std::filesystem::exists(path, error)) assets[asset] = ReadText(path);
  }
  const Json older = Json::ReadIfPresent(folder + "/special_tokens_map.json");
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                           "cls_token", "mask_token"}) {
    if (const Json token = config[name].Or(older[name])) {
      model.special_tokens[name] = (token.is_string() ? token : token["content"]).Text();
    }
  }
}

}  // namespace hvm::hf
