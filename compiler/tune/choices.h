// From records to the choices that schedules follow.
//
// cuBLASLt and our templates lay a weight out differently, and it is stored once. So the library
// gets all the matmuls of a weight, at all their points, or none of them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/schedule/schedule.h"
#include "compiler/tune/records.h"

namespace hvm::tune {

// Whether, by these records of one point, cuBLASLt cannot win however it does at the others.
bool RulesOutGemm(const Record& gemm, const Record& ours);

// For Target::tuned: the records' candidates, less cuBLASLt's where it does not win on the whole.
std::map<std::string, std::string> ChoicesFrom(const Records& records,
                                               const std::vector<fusion::Group>& groups,
                                               const schedule::Target& target);

}  // namespace hvm::tune
