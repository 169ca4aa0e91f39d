// Short texts that change whenever something that a compiled model depends on does.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/pipeline.h"
#include "hvm/compiler.h"

namespace hvm {

// Of a small file's contents, or of a large one's place, size and times. A file that is missing or
// cannot be read has one too.
std::string FileFingerprint(const std::string& path);

// Of all but the source's files: the options, this library's build, the toolchains, this machine's
// instruction sets, and what tuning goes by. `options` are what `given` says.
absl::StatusOr<std::string> SettingsFingerprint(const hvm_compile_options& given,
                                                const CompileOptions& options);

}  // namespace hvm
