// What a kernel's code has asked to be passed, and how large its indices get.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/codegen/launch.h"
#include "compiler/fusion/fused.h"

namespace hvm::codegen {

class Parameters {
 public:
  struct Parameter {
    std::string type;
    std::string name;
    Argument argument;
  };

  explicit Parameters(const fusion::Fused& fused) : fused_(fused) {}

  const fusion::Fused& fused() const { return fused_; }
  const std::vector<Parameter>& list() const { return list_; }

  // Each gives the name of a parameter, which it adds the first time.
  std::string Buffer(int index);
  std::string Size(const ir::Dim& size);
  std::string StatusWord();
  std::string ErrorCode(const std::string& message);
  void Add(Parameter parameter) { list_.push_back(std::move(parameter)); }

  // Notes that the code holds `index` in its Index type.
  void NoteIndex(const ir::Dim& index);
  // Sizes that, if they fit in a type, show that each such index does.
  const std::set<ir::Dim, ir::DimOrder>& magnitudes() const { return magnitudes_; }

 private:
  std::string Intern(const std::string& key, Parameter parameter);

  const fusion::Fused& fused_;
  std::vector<Parameter> list_;
  std::map<std::string, std::string> names_;
  std::set<ir::Dim, ir::DimOrder> magnitudes_;
};

// Whether `dim` is the same throughout a launch.
bool IsSize(const ir::Dim& dim);

}  // namespace hvm::codegen
