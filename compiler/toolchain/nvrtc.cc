#include "compiler/toolchain/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <span>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/toolchain/build.h"
#include "compiler/toolchain/files.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"

namespace hvm::toolchain {
namespace {

// clang-format off
#define HVM_NVRTC_FUNCTIONS(X)                                                \
  X(Version) X(GetErrorString)                                                \
  X(CreateProgram) X(CompileProgram) X(DestroyProgram)                        \
  X(GetProgramLogSize) X(GetProgramLog) X(GetCUBINSize) X(GetCUBIN) X(GetPTXSize) X(GetPTX)
// clang-format on

struct Functions {
#define HVM_DECLARE(name) decltype(&nvrtc##name) name;  // NOLINT(bugprone-macro-parentheses)
  HVM_NVRTC_FUNCTIONS(HVM_DECLARE)
#undef HVM_DECLARE
};

// The library stays loaded: it is slow to load, and leaves destructors in the threads that used it.
void* OpenLibrary() {
  std::vector<std::string> folders = {""};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(absl::StrCat(root, "/lib64/"));
  }
  folders.insert(folders.end(), {"/usr/local/cuda/lib64/", "/opt/cuda/lib64/"});
  for (const std::string& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      if (void* library = dlopen((folder + name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
    }
  }
  return nullptr;
}

absl::StatusOr<Functions> LoadFunctions(void* library) {
  if (library == nullptr) {
    return absl::FailedPreconditionError(
        "compiling for a GPU needs NVRTC, but libnvrtc.so.13 or .12 is neither on the library path "
        "nor under $CUDA_HOME or /usr/local/cuda. Install the CUDA toolkit, version 12 or later "
        "(its cuda-nvrtc package is enough), or compile for the cpu target");
  }
  Functions functions = {};
  const char* missing = nullptr;
  const auto find = [&]<typename Pointer>(const char* name, Pointer& function) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
#define HVM_FIND(name) find("nvrtc" #name, functions.name);
  HVM_NVRTC_FUNCTIONS(HVM_FIND)
#undef HVM_FIND
  if (missing == nullptr) return functions;
  return absl::FailedPreconditionError(
      absl::StrCat("the NVRTC library has no ", missing, ": install CUDA 12 or later again"));
}

// NVRTC parses one program at a time, which keeps about five cores busy. Copies of the library have
// locks of their own. Like the original they stay loaded, and so their files stay open.
std::vector<Functions> WithCopies(const Functions& original) {
  std::vector<Functions> all = {original};
  const size_t wanted = std::min<size_t>(UsableCores() / 4, 4);
  Dl_info info = {};
  if (wanted < 2 || dladdr(reinterpret_cast<void*>(original.Version), &info) == 0) return all;
  const absl::StatusOr<std::string> image = ReadFile(info.dli_fname);
  while (image.ok() && all.size() < wanted) {
    Descriptor file(memfd_create("nvrtc", MFD_CLOEXEC));
    if (!file.valid() || !file.WriteAt(0, std::as_bytes(std::span(*image)))) break;
    const std::string path = absl::StrCat("/proc/self/fd/", file.Release());
    const auto copy = LoadFunctions(dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL));
    if (!copy.ok()) break;
    all.push_back(*copy);
  }
  return all;
}

class Nvrtc : public Toolchain {
 public:
  Nvrtc(const Functions& functions, const std::string& architecture)
      : nvrtc_(functions),
        gives_ptx_(architecture.starts_with("compute_")),
        adds_ptx_(!gives_ptx_ && !architecture.ends_with('a')),
        flags_{"-arch=" + architecture, "-std=c++20", "-default-device", "-w"} {
    int major = 0;
    int minor = 0;
    nvrtc_.Version(&major, &minor);
    version_ = 1000 * major + 10 * minor;
    // It shortens the parsing by a third, and leaves out only textures and the device runtime.
    if (version_ >= 12040) flags_.emplace_back("--minimal");
    // NVRTC's own cache would start the driver.
    if (version_ >= 12090) flags_.emplace_back("--no-cache");
  }

  std::string identity() const override {
    return absl::StrCat("nvrtc ", version_, " ", absl::StrJoin(flags_, " "),
                        adds_ptx_ ? " with PTX" : "");
  }

  // A cubin loads under any driver of its major version.
  int32_t min_driver() const override { return gives_ptx_ ? version_ : version_ / 1000 * 1000; }
  int32_t ptx_driver() const override { return adds_ptx_ ? version_ : 0; }

  absl::StatusOr<std::string> Compile(const Source& source,
                                      const std::vector<Header>& headers) const override {
    const Functions& nvrtc = NextInstance();
    std::vector<const char*> paths;
    std::vector<const char*> texts;
    for (const Header& header : headers) {
      paths.push_back(header.path);
      texts.push_back(header.text);
    }
    nvrtcProgram program = nullptr;
    HVM_RETURN_IF_ERROR(
        Check(nvrtc.CreateProgram(&program, source.text.c_str(), "kernel.cu",
                                  static_cast<int>(headers.size()), texts.data(), paths.data())));
    const absl::Cleanup destroy = [&] { nvrtc.DestroyProgram(&program); };

    std::vector<const char*> flags;
    for (const std::string& flag : flags_) flags.push_back(flag.c_str());
    // Otherwise it changes the whole process's limit, which does nothing for a thread's stack.
    flags.push_back("--modify-stack-limit=false");
    const nvrtcResult result =
        nvrtc.CompileProgram(program, static_cast<int>(flags.size()), flags.data());
    if (result != NVRTC_SUCCESS) return Failure(nvrtc, result, program);
    if (gives_ptx_) return Fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX);
    HVM_ASSIGN_OR_RETURN(std::string cubin, Fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN));
    if (!adds_ptx_) return cubin;
    HVM_ASSIGN_OR_RETURN(const std::string ptx, Fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX));
    return cubin + '\0' + ptx.substr(0, ptx.find('\0'));
  }

 private:
  // A copy takes 100 MB, so there are none until the work is as long as tuning's.
  const Functions& NextInstance() const {
    const size_t turn = compiled_++;
    if (turn < 100) return nvrtc_;
    static const std::vector<Functions> kInstances = WithCopies(nvrtc_);
    return kInstances[turn % kInstances.size()];
  }

  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("NVRTC failed with ", nvrtc_.GetErrorString(result)));
  }

  absl::Status Failure(const Functions& nvrtc, nvrtcResult result, nvrtcProgram program) const {
    HVM_ASSIGN_OR_RETURN(const std::string log,
                         Fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog));
    if (result == NVRTC_ERROR_INVALID_OPTION) {
      return absl::FailedPreconditionError(
          absl::StrCat("NVRTC ", version_ / 1000, ".", version_ % 1000 / 10, " does not accept ",
                       flags_[0], "; choose another target or CUDA toolkit: ", log.c_str()));
    }
    if (version_ < 12010 && log.find("'st.async'") != std::string::npos) {
      return absl::FailedPreconditionError(
          "this model's kernels need the instruction st.async, which NVRTC 12.0 lacks; install "
          "12.1 or later, or compile with --target sm_80");
    }
    return absl::InternalError(absl::StrCat(Check(result).message(), "\n", log.c_str()));
  }

  absl::StatusOr<std::string> Fetch(nvrtcProgram program, decltype(&nvrtcGetPTXSize) get_size,
                                    decltype(&nvrtcGetPTX) get) const {
    size_t size = 0;
    HVM_RETURN_IF_ERROR(Check(get_size(program, &size)));
    std::string bytes(size, '\0');
    HVM_RETURN_IF_ERROR(Check(get(program, bytes.data())));
    return bytes;
  }

  Functions nvrtc_;
  mutable std::atomic<size_t> compiled_ = 0;
  bool gives_ptx_;
  bool adds_ptx_;  // Not to sm_90a, whose instructions no later GPU has.
  std::vector<std::string> flags_;
  int32_t version_ = 0;  // As in 12090 for 12.9.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Toolchain>> LoadNvrtc(const std::string& architecture) {
  HVM_ASSIGN_OR_RETURN(const Functions functions, LoadFunctions(OpenLibrary()));
  return std::make_unique<Nvrtc>(functions, architecture);
}

}  // namespace hvm::toolchain
