#include "compiler/frontend/checkpoint/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

bool ContradictsDigest(const std::string& path, const std::string& name) {
  constexpr size_t kSha1Digits = 40;
  constexpr size_t kSha256Digits = 64;
  const bool is_git = name.size() == kSha1Digits;
  if (!is_git && name.size() != kSha256Digits) return false;
  if (!std::ranges::all_of(name, absl::ascii_isxdigit)) return false;

  const ir::Bytes file = MapFile(path);
  const std::string header = is_git ? "blob " + std::to_string(file.span.size()) + '\0' : "";
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  if (!hash || EVP_DigestInit(hash.get(), is_git ? EVP_sha1() : EVP_sha256()) != 1 ||
      EVP_DigestUpdate(hash.get(), header.data(), header.size()) != 1 ||
      EVP_DigestUpdate(hash.get(), file.span.data(), file.span.size()) != 1 ||
      EVP_DigestFinal(hash.get(), digest.data(), nullptr) != 1) {
    throw ir::GraphError("OpenSSL cannot compute the digest of " + path);
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), name.size() / 2}) !=
         absl::AsciiStrToLower(name);
}

}  // namespace hvm::hf
