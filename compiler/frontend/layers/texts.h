// Where an encoder's body meets its shell: whole texts, padded to one length, and no state.
#pragma once

#include "compiler/frontend/layers/step.h"

namespace hvm::hf {

// As a Step, it has all the texts' tokens in a row, so a decoder's layers serve an encoder too.
class Texts : public Step {
 public:
  // Both are [batch, sequence]. The mask is a bool, and false at padding.
  Texts(ir::Value* ids, ir::Value* mask);

  ir::Value* ids() const { return ids_; }
  ir::Value* mask() const { return mask_; }
  // f32[batch, 1, 1, sequence]. Added to the scores, it hides the padding from attention.
  ir::Value* padding_bias() const { return padding_bias_; }
  // i32[sequence], from 0.
  ir::Value* Places() const;
  // i32[batch, sequence], as RoBERTa numbers them: from after the padding token's id, and not
  // counting that token.
  ir::Value* PlacesPast(int64_t padding_id) const;

  ir::Value* tokens() const override;
  ir::Value* positions() const override;
  ir::Value* Attend(ir::Value* q, ir::Value* k, ir::Value* v, const Attending& how) override;
  ir::Value* Convolve(ir::Value* x, ir::Value* taps) override;
  ir::Value* Scan(const ops::Scanned& x, const ops::ScanOptions& how) override;
  ir::Value* OutputRows(ir::Value* x) override { return x; }

 private:
  ir::Value* ids_;
  ir::Value* mask_;
  ir::Value* padding_bias_;
};

}  // namespace hvm::hf
