// A schedule turns a fused group into launches for one target.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/codegen/launch.h"

namespace hvm::schedule {

struct Target {
  std::string name;                   // "cpu", "sm_80", "sm_90a" and so on.
  int sm = 0;                         // 90 for sm_90a; 0 for the CPU.
  bool tf32 = false;                  // Whether f32 products may be rounded to tf32.
  std::vector<std::string> features;  // Of the CPU, as schema::HostCpuFeatures names them.
  // What tuning found: the name of the best candidate, by a problem's key. See cuda/space.h.
  std::map<std::string, std::string> tuned;
};

using codegen::Argument;
using codegen::ErrorCode;
using codegen::Launch;
using codegen::Packed;
using codegen::Schedule;
using codegen::Scratch;
using codegen::Size;
using codegen::StatusWord;
using codegen::Stored;
using codegen::Variant;

}  // namespace hvm::schedule
