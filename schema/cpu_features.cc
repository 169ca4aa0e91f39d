#include "schema/cpu_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>

namespace hvm::schema {

bool IsCpuFeature(const std::string& name) {
  constexpr std::array kNames = {"x86_64",   "aarch64",  "sse4.2",  "avx",  "avx2",
                                 "fma",      "f16c",     "bmi",     "bmi2", "avx512f",
                                 "avx512vl", "avx512bw", "avx512dq"};
  return std::ranges::find(kNames, name) != kNames.end();
}

#ifdef __x86_64__

namespace {

// Not every compiler's __builtin_cpu_supports knows this one.
bool HasF16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __builtin_cpu_supports("avx") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 &&
         (ecx & bit_F16C) != 0;
}

}  // namespace

std::vector<std::string> HostCpuFeatures() {
  std::vector<std::string> features = {"x86_64"};
  const auto add = [&](const char* name, bool present) {
    if (present) features.emplace_back(name);
  };
  add("sse4.2", __builtin_cpu_supports("sse4.2"));
  add("avx", __builtin_cpu_supports("avx"));
  add("avx2", __builtin_cpu_supports("avx2"));
  add("fma", __builtin_cpu_supports("fma"));
  add("f16c", HasF16c());
  add("bmi", __builtin_cpu_supports("bmi"));
  add("bmi2", __builtin_cpu_supports("bmi2"));
  add("avx512f", __builtin_cpu_supports("avx512f"));
  add("avx512vl", __builtin_cpu_supports("avx512vl"));
  add("avx512bw", __builtin_cpu_supports("avx512bw"));
  add("avx512dq", __builtin_cpu_supports("avx512dq"));
  return features;
}

#elif defined(__aarch64__)

std::vector<std::string> HostCpuFeatures() { return {"aarch64"}; }

#else
#error "hidet-vm runs on x86-64 and AArch64"
#endif

}  // namespace hvm::schema
