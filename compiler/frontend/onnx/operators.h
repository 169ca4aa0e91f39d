// The operators that can be imported. Each is one row in the table of its family.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/frontend/onnx/call.h"

namespace hvm::ops {
struct CustomOperator;
}  // namespace hvm::ops

namespace hvm::onnx {

struct Model;

struct Row {
  const char* op;
  Results (*import)(Call& call);
  const char* limits = "";  // For the manual.
};
using Rows = std::vector<Row>;

Rows ElementwiseRows();
Rows ActivationRows();
Rows ShapeRows();
Rows SliceRows();
Rows ReductionRows();
Rows MatrixRows();
Rows WindowRows();
Rows NormalizationRows();
Rows ResizeRows();
Rows SamplingRows();
Rows ScatterRows();
Rows SortingRows();
Rows AttentionRows();
Rows FusedAttentionRows();
Rows OrtDecoderRows();
Rows RecurrentRows();
Rows QuantizationRows();
Rows QOperatorRows();
Rows SignalRows();
Rows RandomRows();
Rows LossRows();
Rows SequenceRows();
Rows ControlRows();

class OperatorTable {
 public:
  OperatorTable();

  // Throws if there is another of its name.
  void Add(const ops::CustomOperator& op);

  const Row* Find(const std::string& op) const;
  const ops::CustomOperator* FindCustom(const std::string& op) const;
  // Throws an error that lists every operator of the model that has no row, with its nodes.
  void CheckSupported(const Model& model) const;
  // The tables of docs/operators.md.
  std::string Markdown() const;

 private:
  struct Family {
    const char* title;
    Rows rows;
  };

  std::vector<Family> families_;
  std::map<std::string, Row> rows_;
  std::map<std::string, std::shared_ptr<const ops::CustomOperator>> customs_;
};

}  // namespace hvm::onnx
