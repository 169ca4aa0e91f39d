#include "tools/server/access.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace hvm::server {
namespace {

// In lower case, with no port and no brackets.
std::string HostName(const std::string& authority) {
  const std::string host = absl::AsciiStrToLower(authority);
  if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
  return std::ranges::count(host, ':') == 1 ? host.substr(0, host.find(':')) : host;
}

bool IsLoopbackName(const std::string& name) {
  in_addr address = {};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return name == "::1" || name == "localhost" || name.ends_with(".localhost");
}

bool IsListed(const std::vector<std::string>& list, const std::string& name) {
  return std::ranges::any_of(list, [&](const std::string& allowed) {
    return allowed == "*" || absl::EqualsIgnoreCase(allowed, name);
  });
}

// The time taken tells nothing of where the two differ.
bool IsSameKey(const std::string& given, const std::string& key) {
  size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ key[i % key.size()];
  return difference == 0;
}

std::string BearerToken(const HttpRequest& request) {
  const std::string scheme = "Bearer ";
  const std::string given = request.Header("authorization");
  return absl::StartsWithIgnoreCase(given, scheme) ? given.substr(scheme.size()) : "";
}

}  // namespace

Access::Access(AccessOptions options, const HttpOptions& http, bool is_loopback)
    : options_(std::move(options)),
      checks_hosts_(!options_.hosts.empty() || (is_loopback && options_.keys.empty())) {
  options_.hosts.push_back(http.host);
  for (std::string& host : options_.hosts) host = HostName(host);
  for (std::string& origin : options_.origins) origin = std::string(absl::StripSuffix(origin, "/"));
}

void Access::RefuseForeignPages(const HttpRequest& request) const {
  const std::string host = request.Header("host");
  if (const std::string name = HostName(host);
      checks_hosts_ && !host.empty() && !IsLoopbackName(name) && !IsListed(options_.hosts, name)) {
    throw Refusal(Status::kForbidden, "the Host '" + host.substr(0, 200) +
                                          "' is not this server's; name it with --allow-host");
  }
  if (!options_.keys.empty() || !request.headers.contains("origin")) return;
  const std::string origin = request.Header("origin");
  if (absl::EqualsIgnoreCase(origin, "http://" + host) ||
      absl::EqualsIgnoreCase(origin, "https://" + host) || IsListed(options_.origins, origin)) {
    return;
  }
  throw Refusal(Status::kForbidden, "the Origin '" + origin.substr(0, 200) +
                                        "' is another site's; name it with --allow-origin");
}

std::string Access::Identify(const HttpRequest& request) const {
  // A proxy gives all its clients one address, and says whose request it passes on.
  if (options_.keys.empty()) return request.peer + " " + request.Header("x-forwarded-for");
  for (const std::string& given : {BearerToken(request), request.Header("x-api-key")}) {
    for (size_t i = 0; i < options_.keys.size(); ++i) {
      if (IsSameKey(given, options_.keys[i])) return absl::StrCat("key ", i);
    }
  }
  throw Refusal(Status::kUnauthorized,
                "the API key is missing or wrong; send the header `Authorization: Bearer KEY`", "",
                "invalid_api_key");
}

HttpHeaders Access::CorsHeaders(const HttpRequest& request) const {
  if (options_.origins.empty()) return {};
  HttpHeaders headers = {{"Vary", "Origin"}};
  const std::string origin = request.Header("origin");
  if (origin.empty() || !IsListed(options_.origins, origin)) return headers;
  headers.emplace_back("Access-Control-Allow-Origin", origin);
  headers.emplace_back("Access-Control-Expose-Headers", "*");
  if (request.method != "OPTIONS") return headers;
  headers.emplace_back("Access-Control-Allow-Methods", "GET, HEAD, POST");
  headers.emplace_back("Access-Control-Allow-Headers",
                       request.Header("access-control-request-headers"));
  headers.emplace_back("Access-Control-Max-Age", "600");
  return headers;
}

}  // namespace hvm::server
