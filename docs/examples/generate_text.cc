// Continues several prompts at once, each on its own thread. The generator batches them.
//
//   generate_text chat.hvm "The capital of France is" "Once upon a time"
#include <exception>
#include <future>
#include <hvm/hvm.hpp>
#include <iostream>
#include <string>
#include <vector>

namespace {

std::string Continue(const hvm::Generator& generator, const std::string& prompt) {
  hvm::Request request;
  request.text = prompt;
  request.max_tokens = 32;
  request.sampling.temperature = 0;
  request.stop_strings = {"\n\n"};

  hvm::Generation generation = generator.Submit(request);
  std::string text = prompt;
  while (const auto token = generation.Next()) text += token->text;
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: generate_text MODEL.hvm PROMPT...\n";
    return 2;
  }
  try {
    const hvm::Model model(argv[1]);
    const hvm::Generator generator(model);
    std::vector<std::future<std::string>> texts;
    for (int i = 2; i < argc; ++i) {
      texts.push_back(std::async(std::launch::async, Continue, std::cref(generator), argv[i]));
    }
    for (std::future<std::string>& text : texts) std::cout << text.get() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
