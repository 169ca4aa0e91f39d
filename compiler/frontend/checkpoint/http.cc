#include "compiler/frontend/checkpoint/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hvm::hf {
namespace {

// libcurl's numeric options are longs.
constexpr auto kConnectSeconds = 10L;

// The library stays loaded: its TLS code leaves handlers that run at exit.
void* OpenLibrary() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    if (void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

struct Transfer {
  const HttpClient::Sink& sink;
  HttpResponse response;

  static size_t OnHeader(char* data, size_t /*one*/, size_t size, void* context) {
    HttpResponse& response = static_cast<Transfer*>(context)->response;
    const std::string line(data, size);
    if (line.starts_with("HTTP/")) {
      // A proxy's own answer may have come first.
      response = {};
      return absl::SimpleAtoi(line.substr(line.find(' ') + 1, 3), &response.status) ? size : 0;
    }
    const std::pair<std::string, std::string> field = absl::StrSplit(line, absl::MaxSplits(':', 1));
    response.headers[absl::AsciiStrToLower(field.first)] =
        std::string(absl::StripAsciiWhitespace(field.second));
    return size;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t size, void* context) {
    const auto& [sink, response] = *static_cast<Transfer*>(context);
    return !response.succeeded() || sink(response, {data, size}) ? size : 0;
  }
};

}  // namespace

struct HttpClient::Curl {
  void* library;

#define HVM_CURL_FUNCTION(name)                                          \
  decltype(&curl_##name) name = /* NOLINT(bugprone-macro-parentheses) */ \
      reinterpret_cast<decltype(&curl_##name)>(dlsym(library, "curl_" #name))
  HVM_CURL_FUNCTION(easy_init);
  HVM_CURL_FUNCTION(easy_cleanup);
  HVM_CURL_FUNCTION(easy_reset);
  HVM_CURL_FUNCTION(easy_setopt);
  HVM_CURL_FUNCTION(easy_perform);
  HVM_CURL_FUNCTION(easy_strerror);
  HVM_CURL_FUNCTION(slist_append);
  HVM_CURL_FUNCTION(slist_free_all);
#undef HVM_CURL_FUNCTION

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle{easy_init(), easy_cleanup};
};

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(int stalled_seconds) : stalled_seconds_(stalled_seconds) {}
HttpClient::~HttpClient() = default;

absl::StatusOr<HttpResponse> HttpClient::Request(const std::string& url,
                                                 const std::vector<std::string>& headers,
                                                 const Sink& sink) {
  if (!curl_) {
    void* library = OpenLibrary();
    if (library == nullptr) return absl::UnavailableError("libcurl.so.4 is not installed");
    curl_ = std::make_unique<Curl>(Curl{library});
  }
  curl_slist* fields = nullptr;
  const absl::Cleanup forget_request = [&] {
    curl_->easy_reset(curl_->handle.get());
    curl_->slist_free_all(fields);
  };
  for (const std::string& header : headers) fields = curl_->slist_append(fields, header.c_str());

  Transfer transfer{sink};
  std::array<char, CURL_ERROR_SIZE> message = {};
  const auto set = [&](CURLoption option, auto value) {
    (curl_->easy_setopt)(curl_->handle.get(), option, value);
  };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, fields);
  set(CURLOPT_USERAGENT, "hidet-vm");
  set(CURLOPT_NOBODY, sink ? 0L : 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, 1L * stalled_seconds_);
  set(CURLOPT_ERRORBUFFER, message.data());
  set(CURLOPT_HEADERFUNCTION, &Transfer::OnHeader);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, &Transfer::OnBody);
  set(CURLOPT_WRITEDATA, &transfer);
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* file = std::getenv(variable); file != nullptr && *file != 0) {
      set(CURLOPT_CAINFO, file);
    }
  }
  const CURLcode result = curl_->easy_perform(curl_->handle.get());
  if (result == CURLE_OK) return transfer.response;
  return absl::UnavailableError(message[0] != 0 ? message.data() : curl_->easy_strerror(result));
}

}  // namespace hvm::hf
