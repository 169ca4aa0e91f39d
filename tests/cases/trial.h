// A case in one type: compiled to a file, and then run against its oracle.
#pragma once

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"
#include "hvm/hvm.hpp"
#include "tests/cases/cases.h"

namespace hvm::vm {
class Executor;
}  // namespace hvm::vm

namespace hvm::cases {

// The relative error that a result of this type may have.
double Tolerance(DType dtype, bool tf32);
// Describes the first element that is wrong, if there is one.
std::string FirstDifference(const std::vector<double>& got, const oracle::Array& want,
                            double tolerance);
// The elements of a tensor, wherever it is.
std::vector<double> Fetch(const Model& model, const Tensor& tensor);

// Copies of arrays in a device's memory.
class DeviceArrays {
 public:
  explicit DeviceArrays(const Model& model) : model_(model) {}

  Tensor Add(const std::string& name, const oracle::Array& array, DType dtype);
  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  const Model& model_;
  std::vector<Tensors> buffers_;
  std::vector<Tensor> tensors_;
};

// Runs a function that writes state in place, which the public executor refuses to do.
class StatefulExecutor {
 public:
  explicit StatefulExecutor(const Model& model);
  ~StatefulExecutor();

  // The outputs are on the host. Throws if the run fails.
  Tensors Run(const std::vector<Tensor>& inputs);

 private:
  std::unique_ptr<vm::Executor> executor_;
};

class Trial {
 public:
  // Throws if the case does not compile.
  Trial(Case subject, DType dtype, const CompileOptions& options,
        const std::function<void(const ir::Graph&)>& before_compiling = nullptr);

  const std::string& path() const { return path_; }
  const ir::Graph& graph() const { return *module_.functions.front(); }

  // Runs it on new random inputs, and describes the first wrong element of its output, if there is
  // one. The buffers are new too, and outlive the run, so no two runs have the same addresses.
  std::string Run(const Model& model, Executor& executor, const Sizes& sizes,
                  hvm_memory memory = HVM_DEVICE);
  // The same for each of the case's sizes, in an order that runs, captures and replays graphs.
  std::string RunAll();
  void FreeBuffers() { buffers_.clear(); }

 private:
  oracle::Array Draw(const Operand& operand, const Sizes& sizes);
  DType TypeOf(const Operand& operand) const { return operand.dtype.value_or(dtype_); }

  Case case_;
  DType dtype_;
  double tolerance_;
  toolchain::TemporaryFolder folder_;
  std::string path_;
  ir::Module module_;
  std::mt19937 random_;
  Arrays operands_;
  std::vector<Tensors> buffers_;
};

}  // namespace hvm::cases
