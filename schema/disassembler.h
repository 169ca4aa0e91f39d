// Bytecode as text, for people.
#pragma once

#include <string>

#include "schema/program.h"

namespace hvm::schema {

// Every function of a verified program, one instruction a line. Integer registers are written i3
// and tensor registers t4.
std::string Disassemble(const Program& program);

}  // namespace hvm::schema
