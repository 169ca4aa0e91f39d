// Reads pictures of digits on several threads that share one model.
//
//   hidet-vm compile docs/examples/digits/digits.onnx -o digits.hvm
//   read_digits digits.hvm docs/examples/digits/images.npy
#include <cstdint>
#include <fstream>
#include <future>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"

namespace {

constexpr int64_t kSide = 16;
constexpr size_t kPictureBytes = kSide * kSide;

// An .npy file's header ends at its first newline. The pictures follow, a byte for each pixel.
std::string LoadPictures(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string header;
  std::getline(file, header);
  if (header.find("'|u1'") == std::string::npos || header.find("16, 16)") == std::string::npos) {
    throw std::runtime_error(path + " is not an .npy file of u8[count, 16, 16]");
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

// Each thread has its own executor. A server would keep it, to reuse its memory and its graphs.
int64_t ReadDigit(const hvm::Model& model, char* picture) {
  hvm::ExecutorOptions options;
  options.threads = 1;
  hvm::Executor executor(model, options);
  const hvm::Tensors outputs = executor.Run({{"images", HVM_U8, {1, kSide, kSide}, picture}});
  return *static_cast<const int64_t*>(outputs.at("digit").data);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: read_digits MODEL.hvm IMAGES.npy\n";
    return 2;
  }
  try {
    const hvm::Model model(argv[1]);
    std::string pictures = LoadPictures(argv[2]);
    std::vector<std::future<int64_t>> digits;
    for (size_t at = 0; at + kPictureBytes <= pictures.size(); at += kPictureBytes) {
      digits.push_back(std::async(std::launch::async, ReadDigit, std::cref(model), &pictures[at]));
    }
    std::cout << "Read on " << model.device() << ":";
    for (std::future<int64_t>& digit : digits) std::cout << ' ' << digit.get();
    std::cout << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
