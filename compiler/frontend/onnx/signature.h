// The types of a model's inputs, and the symbols in them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/onnx/import.h"
#include "compiler/frontend/onnx/model.h"
#include "compiler/ir/graph.h"

namespace hvm::onnx {

class Signature {
 public:
  Signature(const std::vector<ValueInfo>& inputs, const ImportOptions& options);

  std::vector<ir::Value*> AddInputsTo(ir::Graph& graph) const;

  // Exporters give one name to axes that need not be equal, so each use of a name starts as a
  // symbol of its own: "length", "length.2". The first joins those that `guard` holds of once they
  // are equal. Both return whether they joined any.
  bool JoinNamesakes(const ir::Guard& guard);
  bool JoinAllNamesakes();

  // Takes over what the guards of an import say about the symbols: that one is at most 512, or
  // equal to another. Returns whether there was anything. Importing again then gives simpler
  // dimensions, `seq` for `min(seq, 512)`, and a run that must fail is refused at its inputs.
  bool Learn(const std::vector<ir::Guard>& guards);

  // A sentence for each range in the options that has been cut since.
  std::vector<std::string> Narrowings() const;

 private:
  struct Input {
    std::string name;
    ir::TensorType type;
  };

  void SeparateNamesakes(const std::vector<ValueInfo>& inputs);
  const std::string& DeclaredName(const std::string& symbol) const;
  bool LearnEquality(const ir::Dim& zero);
  bool LearnNotEmpty(const ir::Dim& zero, const std::string& reason);
  bool LearnBounds(const ir::Dim& slack, const std::string& reason);
  ir::Dim Updated(const ir::Dim& dim) const;
  void Replace(const std::string& symbol, const ir::Dim& value);

  const ImportOptions& options_;
  std::vector<Input> inputs_;
  std::vector<std::string> order_;                     // Of the names, as they first appear.
  std::map<std::string, ir::Dim> sizes_;               // What each name now stands for.
  std::map<std::string, std::string> declared_names_;  // Of the later uses of a name.
  std::map<std::string, std::string> min_reasons_, max_reasons_;  // Of the bounds that were learnt.
};

}  // namespace hvm::onnx
