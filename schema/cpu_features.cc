#include "schema/cpu_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>

namespace hvm::schema {

namespace {

#ifdef __x86_64__

#define HVM_X86_SUPPORTS(name) (__builtin_cpu_supports(name) != 0)
constexpr bool kIsX86 = true;

// Not every compiler's __builtin_cpu_supports knows this one.
bool HasF16c() {
  auto [eax, ebx, ecx, edx] = std::array<unsigned, 4>{};
  return __builtin_cpu_supports("avx") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 &&
         (ecx & bit_F16C) != 0;
}

// Nor this.
bool HasAvxVnni() {
  constexpr unsigned kBit = 1U << 4;
  auto [eax, ebx, ecx, edx] = std::array<unsigned, 4>{};
  return __builtin_cpu_supports("avx2") && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 &&
         (eax & kBit) != 0;
}

#elif defined(__aarch64__)

#define HVM_X86_SUPPORTS(name) false
constexpr bool kIsX86 = false;
bool HasF16c() { return false; }
bool HasAvxVnni() { return false; }

#else
#error "hidet-vm runs on x86-64 and AArch64"
#endif

struct Feature {
  const char* name;
  bool is_present;
};

std::vector<Feature> AllFeatures() {
  return {{"x86_64", kIsX86},
          {"aarch64", !kIsX86},
          {"sse4.2", HVM_X86_SUPPORTS("sse4.2")},
          {"avx", HVM_X86_SUPPORTS("avx")},
          {"avx2", HVM_X86_SUPPORTS("avx2")},
          {"fma", HVM_X86_SUPPORTS("fma")},
          {"f16c", HasF16c()},
          {"bmi", HVM_X86_SUPPORTS("bmi")},
          {"bmi2", HVM_X86_SUPPORTS("bmi2")},
          {"avxvnni", HasAvxVnni()},
          {"avx512f", HVM_X86_SUPPORTS("avx512f")},
          {"avx512vl", HVM_X86_SUPPORTS("avx512vl")},
          {"avx512bw", HVM_X86_SUPPORTS("avx512bw")},
          {"avx512dq", HVM_X86_SUPPORTS("avx512dq")},
          {"avx512vnni", HVM_X86_SUPPORTS("avx512vnni")}};
}

}  // namespace

bool IsCpuFeature(const std::string& name) {
  return std::ranges::count(AllFeatures(), name, &Feature::name) > 0;
}

std::vector<std::string> HostCpuFeatures() {
  std::vector<std::string> names;
  for (const Feature& feature : AllFeatures()) {
    if (feature.is_present) names.emplace_back(feature.name);
  }
  return names;
}

}  // namespace hvm::schema
