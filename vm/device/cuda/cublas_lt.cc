// cuBLASLt's matrices are column-major, so it is asked for the transposed product: its A is the
// gemm's b, its B the gemm's a, and its result has n rows and m columns.
#include <cublasLt.h>
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "schema/base/status.h"
#include "vm/device/cuda/context.h"
#include "vm/device/cuda/gemm_library.h"
#include "vm/device/device.h"
#include "vm/errors.h"

// clang-format off
#define HVM_LT_FUNCTIONS(X)                                                             \
  X(Create) X(Destroy) X(GetVersion) X(GetStatusString)                                 \
  X(MatmulDescCreate) X(MatmulDescSetAttribute) X(MatmulDescDestroy)                    \
  X(MatrixLayoutCreate) X(MatrixLayoutSetAttribute) X(MatrixLayoutDestroy)              \
  X(MatmulPreferenceCreate) X(MatmulPreferenceSetAttribute) X(MatmulPreferenceDestroy)  \
  X(MatmulAlgoGetHeuristic) X(MatmulAlgoCheck) X(Matmul)
// clang-format on

#define HVM_LT_CALL(lt, function, ...) (lt).Check((lt).function(__VA_ARGS__), "cublasLt" #function)

namespace hvm::vm::cuda {
namespace {

constexpr int kOldestLtMajor = 12;
constexpr int kNewestLtMajor = 13;

struct LtFunctions {
  absl::Status Check(cublasStatus_t status, const char* function) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    const std::string message = absl::StrCat(function, " failed: ", GetStatusString(status));
    if (status == CUBLAS_STATUS_ALLOC_FAILED) return OutOfMemory(message);
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? Unsupported(message)
                                                 : absl::InternalError(message);
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared.
#define HVM_DECLARE(name) decltype(&cublasLt##name) name = nullptr;
  HVM_LT_FUNCTIONS(HVM_DECLARE)
#undef HVM_DECLARE
};

std::vector<std::string> LtFolders(const std::string& driver_library) {
  if (const size_t slash = driver_library.rfind('/'); slash != std::string::npos) {
    return {driver_library.substr(0, slash + 1)};
  }
  std::vector<std::string> folders = {""};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(absl::StrCat(root, "/lib64/"));
  }
  folders.insert(folders.end(), {"/usr/local/cuda/lib64/", "/opt/cuda/lib64/"});
  return folders;
}

// The library stays loaded, as the driver does. It cannot be of a later major version than that.
absl::StatusOr<LtFunctions> LoadLt(const std::string& driver_library, int driver_version) {
  const int newest = std::clamp(driver_version / 1000, kOldestLtMajor, kNewestLtMajor);
  void* library = nullptr;
  for (const std::string& folder : LtFolders(driver_library)) {
    for (int major = newest; major >= kOldestLtMajor && library == nullptr; --major) {
      const std::string path = absl::StrCat(folder, "libcublasLt.so.", major);
      library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    }
  }
  if (library == nullptr) {
    return Unsupported("libcublasLt.so.", newest,
                       " is neither on the library path nor under $CUDA_HOME or /usr/local/cuda");
  }
  LtFunctions lt;
  const char* missing = nullptr;
  const auto find = [&]<typename Pointer>(const char* name, Pointer& function) {
    function = reinterpret_cast<Pointer>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
#define HVM_FIND(name) find("cublasLt" #name, lt.name);
  HVM_LT_FUNCTIONS(HVM_FIND)
#undef HVM_FIND
  if (missing != nullptr) return Unsupported("the installed cuBLASLt lacks ", missing);
  return lt;
}

// Owns a descriptor, which is host memory.
template <typename Handle>
class LtObject {
 public:
  explicit LtObject(cublasStatus_t (*destroy)(Handle)) : destroy_(destroy) {}
  LtObject(const LtObject&) = delete;
  LtObject& operator=(const LtObject&) = delete;
  ~LtObject() {
    if (handle_ != nullptr) destroy_(handle_);
  }

  Handle get() const { return handle_; }
  Handle* out() { return &handle_; }

 private:
  cublasStatus_t (*destroy_)(Handle);
  Handle handle_ = nullptr;
};

cudaDataType LtType(DType dtype) {
  if (dtype == DType::kF32) return CUDA_R_32F;
  return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

// The pedantic type rules out every shortcut, including those that the environment can turn on.
cublasComputeType_t LtComputeType(const schema::Gemm& gemm) {
  if (gemm.operand_type != DType::kF32) return CUBLAS_COMPUTE_32F;
  return gemm.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_PEDANTIC;
}

class LtPlan final : public GemmPlan {
 public:
  LtPlan(const LtFunctions& lt, cublasLtHandle_t handle, const schema::Gemm& gemm)
      : lt_(lt),
        handle_(handle),
        gemm_(gemm),
        operation_(lt.MatmulDescDestroy),
        a_(lt.MatrixLayoutDestroy),
        b_(lt.MatrixLayoutDestroy),
        result_(lt.MatrixLayoutDestroy) {}

  absl::Status Describe(const GemmSizes& sizes) {
    const auto [batches, m, n, k] = sizes;
    if (std::max({batches, m, n, k}) > INT32_MAX) return Invalid("a size is beyond 32 bits");
    HVM_RETURN_IF_ERROR(
        HVM_LT_CALL(lt_, MatmulDescCreate, operation_.out(), LtComputeType(gemm_), CUDA_R_32F));
    if (gemm_.transposed_b) HVM_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
    if (gemm_.has_bias) {
      HVM_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
      // Queries look only at its alignment. They take that of the matrices to be the same.
      HVM_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, kArenaAlignment));
    }
    const auto [b_rows, b_columns] = gemm_.transposed_b ? std::pair(n, k) : std::pair(k, n);
    HVM_RETURN_IF_ERROR(Lay(a_, gemm_.operand_type, batches, m, k));
    HVM_RETURN_IF_ERROR(Lay(b_, gemm_.operand_type, batches, b_rows, b_columns));
    return Lay(result_, gemm_.result_type, batches, m, n);
  }

  absl::StatusOr<std::vector<cublasLtMatmulAlgo_t>> AskHeuristic(int count) const {
    LtObject<cublasLtMatmulPreference_t> preference(lt_.MatmulPreferenceDestroy);
    HVM_RETURN_IF_ERROR(HVM_LT_CALL(lt_, MatmulPreferenceCreate, preference.out()));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      return HVM_LT_CALL(lt_, MatmulPreferenceSetAttribute, preference.get(), attribute, &value,
                         sizeof(value));
    };
    HVM_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, gemm_.workspace_bytes));
    if (gemm_.result_type != DType::kF32) {
      // The other ways to split k round each part's sum to the result's type.
      HVM_RETURN_IF_ERROR(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                 uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}));
    }
    std::vector<cublasLtMatmulHeuristicResult_t> results(count);
    int found = 0;
    const cublasStatus_t status =
        lt_.MatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), result_.get(),
                                   result_.get(), preference.get(), count, results.data(), &found);
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return algorithms;
    HVM_RETURN_IF_ERROR(lt_.Check(status, "cublasLtMatmulAlgoGetHeuristic"));
    for (const cublasLtMatmulHeuristicResult_t& result : std::span(results).first(found)) {
      if (result.state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(result.algo);
    }
    return algorithms;
  }

  absl::Status ChooseAlgorithm(int64_t library_version) {
    algorithm_ = std::bit_cast<cublasLtMatmulAlgo_t>(gemm_.hint.words);
    if (gemm_.hint.library_version == library_version && AlgorithmApplies()) {
      return absl::OkStatus();
    }
    HVM_ASSIGN_OR_RETURN(const std::vector<cublasLtMatmulAlgo_t> best, AskHeuristic(1));
    if (best.empty()) {
      return Unsupported("cuBLASLt has no algorithm for it; compile the model without tuning");
    }
    algorithm_ = best.front();
    return absl::OkStatus();
  }

  absl::Status Enqueue(std::span<const int64_t> arguments, void* stream) override {
    const auto pointer = [&](size_t index) { return reinterpret_cast<void*>(arguments[index]); };
    if (gemm_.has_bias) {
      HVM_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(kGemmBias)));
    }
    void* result = pointer(kGemmResult);
    const void* addend = gemm_.has_addend ? pointer(arguments.size() - 1) : result;
    const float alpha = 1;
    const float beta = gemm_.has_addend ? 1 : 0;
    return HVM_LT_CALL(lt_, Matmul, handle_, operation_.get(), &alpha, pointer(kGemmB), b_.get(),
                       pointer(kGemmA), a_.get(), &beta, addend, result_.get(), result,
                       result_.get(), &algorithm_, pointer(kGemmWorkspace), gemm_.workspace_bytes,
                       static_cast<cudaStream_t>(stream));
  }

 private:
  using Layout = LtObject<cublasLtMatrixLayout_t>;

  template <typename Value>
  absl::Status Set(cublasLtMatmulDescAttributes_t attribute, Value value) {
    return HVM_LT_CALL(lt_, MatmulDescSetAttribute, operation_.get(), attribute,
                       static_cast<const void*>(&value), sizeof(Value));
  }

  // Describes a dense [batches, rows, columns].
  absl::Status Lay(Layout& layout, DType dtype, int64_t batches, int64_t rows, int64_t columns) {
    HVM_RETURN_IF_ERROR(
        HVM_LT_CALL(lt_, MatrixLayoutCreate, layout.out(), LtType(dtype), columns, rows, columns));
    if (batches == 1) return absl::OkStatus();
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      return HVM_LT_CALL(lt_, MatrixLayoutSetAttribute, layout.get(), attribute, &value,
                         sizeof(value));
    };
    HVM_RETURN_IF_ERROR(set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batches)));
    return set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, rows * columns);
  }

  bool AlgorithmApplies() const {
    cublasLtMatmulHeuristicResult_t needs = {};
    const cublasStatus_t status =
        lt_.MatmulAlgoCheck(handle_, operation_.get(), b_.get(), a_.get(), result_.get(),
                            result_.get(), &algorithm_, &needs);
    return status == CUBLAS_STATUS_SUCCESS &&
           std::cmp_less_equal(needs.workspaceSize, gemm_.workspace_bytes);
  }

  const LtFunctions& lt_;
  cublasLtHandle_t handle_;
  schema::Gemm gemm_;
  LtObject<cublasLtMatmulDesc_t> operation_;
  Layout a_;
  Layout b_;
  Layout result_;
  cublasLtMatmulAlgo_t algorithm_ = {};
};

class LtLibrary final : public GemmLibrary {
 public:
  LtLibrary(const LtFunctions& lt, std::shared_ptr<const Context> context)
      : lt_(lt), context_(std::move(context)) {}
  ~LtLibrary() override {
    if (handle_ == nullptr) return;
    context_->Enter([&] { return HVM_LT_CALL(lt_, Destroy, handle_); }).IgnoreError();
  }

  absl::Status Open() {
    return context_->Enter([&] { return HVM_LT_CALL(lt_, Create, &handle_); });
  }

  int64_t version() const override { return static_cast<int64_t>(lt_.GetVersion()); }

  absl::StatusOr<std::vector<schema::GemmAlgorithm>> Propose(const schema::Gemm& gemm,
                                                             const GemmSizes& sizes,
                                                             int count) const override {
    LtPlan plan(lt_, handle_, gemm);
    HVM_RETURN_IF_ERROR(plan.Describe(sizes));
    HVM_ASSIGN_OR_RETURN(const std::vector<cublasLtMatmulAlgo_t> found,
                         context_->Enter([&] { return plan.AskHeuristic(count); }));
    std::vector<schema::GemmAlgorithm> algorithms;
    for (const cublasLtMatmulAlgo_t& algorithm : found) {
      algorithms.push_back({version(), std::to_array(algorithm.data)});
    }
    return algorithms;
  }

  absl::StatusOr<std::unique_ptr<GemmPlan>> Plan(const schema::Gemm& gemm,
                                                 const GemmSizes& sizes) const override {
    auto plan = std::make_unique<LtPlan>(lt_, handle_, gemm);
    HVM_RETURN_IF_ERROR(plan->Describe(sizes));
    HVM_RETURN_IF_ERROR(context_->Enter([&] { return plan->ChooseAlgorithm(version()); }));
    return plan;
  }

 private:
  LtFunctions lt_;
  std::shared_ptr<const Context> context_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GemmLibrary>> OpenGemmLibrary(const std::string& driver_library,
                                                             int index) {
  HVM_ASSIGN_OR_RETURN(const Gpu gpu, FindGpu(driver_library, index));
  HVM_ASSIGN_OR_RETURN(const LtFunctions lt, LoadLt(driver_library, gpu.driver.version()));
  HVM_ASSIGN_OR_RETURN(std::shared_ptr<const Context> context, Context::Retain(gpu));
  auto library = std::make_unique<LtLibrary>(lt, std::move(context));
  HVM_RETURN_IF_ERROR(library->Open());
  return library;
}

}  // namespace hvm::vm::cuda
