// Tokenises one file, for scaling.py.
//
// Usage: tokenize_file TOKENIZER.json TEXT
// Prints the tokens, and the processor time and the growth in peak memory that encoding took.

#include <malloc.h>

#include <cstdint>
#include <ctime>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "vm/text/tokenizer.h"

namespace {

std::string ReadWhole(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

int64_t PeakBytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

// Loading leaves a peak, and free memory that encoding would take unseen.
void ResetPeak() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto tokenizer = hvm::text::Tokenizer::Load(ReadWhole(argv[1]));
  const std::string text = ReadWhole(argv[2]);
  ResetPeak();
  const int64_t before = PeakBytes();
  const std::clock_t start = std::clock();
  const auto encoding = tokenizer.ok() ? tokenizer->Encode(text) : tokenizer.status();
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  if (!encoding.ok()) {
    std::cerr << encoding.status().message() << '\n';
    return 1;
  }
  std::cout << encoding->ids.size() << ' ' << seconds << ' ' << PeakBytes() - before << '\n';
}
