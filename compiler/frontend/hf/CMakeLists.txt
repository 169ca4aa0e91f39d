find_package(nlohmann_json REQUIRED)

hvm_library(hvm_hf
  SOURCES
    decoder.cc
    decoder_families.cc
    encoder.cc
    import.cc
    json.cc
    layers.cc
    pooling.cc
    rotary.cc
    weights.cc
  DEPS hvm_mapped_file hvm_ops hvm_schema nlohmann_json::nlohmann_json)
