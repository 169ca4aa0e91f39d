// The names of instruction sets that a CPU program can ask for.
#pragma once

#include <string>
#include <vector>

namespace hvm::schema {

// This machine's architecture ("x86_64" or "aarch64"), then those of these extensions that it has,
// named as in the compiler's -m flags: sse4.2, avx, avx2, fma, f16c, bmi, bmi2, avx512f, avx512vl,
// avx512bw, avx512dq.
std::vector<std::string> HostCpuFeatures();

// Whether HostCpuFeatures gives this name on any machine.
bool IsCpuFeature(const std::string& name);

}  // namespace hvm::schema
