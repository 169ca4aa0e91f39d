# Writes OUTPUT, which defines KernelHeaders(), from the comma-separated HEADERS under ROOT.
string(REPLACE "," ";" headers "${HEADERS}")
set(rows "")
foreach(header IN LISTS headers)
  file(READ ${ROOT}/${header} text)
  string(APPEND rows "      {\"${header}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"compiler/toolchain/headers.h\"

std::span<const hvm::toolchain::Header> hvm::toolchain::KernelHeaders() {
  static constexpr Header kHeaders[] = {
${rows}  };
  return kHeaders;
}
")
