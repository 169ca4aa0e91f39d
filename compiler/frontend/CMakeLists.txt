find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

hvm_library(hvm_mapped_file SOURCES mapped_file.cc DEPS hvm_ir hvm_schema)

add_subdirectory(onnx)

# Each file of models/ registers itself by being there: see family.h.
file(GLOB models CONFIGURE_DEPENDS models/*.cc)
list(TRANSFORM models REPLACE "^.*/(.*)\\.cc$" "HVM_MODEL(\\1)" OUTPUT_VARIABLE lines)
list(JOIN lines "\n" lines)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/compiler/frontend/models.inc
  CONTENT "${lines}\n")

hvm_library(hvm_hf
  SOURCES
    checkpoint/adapter.cc
    checkpoint/digest.cc
    checkpoint/generation.cc
    checkpoint/gguf/blocks.cc
    checkpoint/gguf/file.cc
    checkpoint/gguf/model.cc
    checkpoint/gguf/names.cc
    checkpoint/gguf/settings.cc
    checkpoint/gguf/text.cc
    checkpoint/http.cc
    checkpoint/hub.cc
    checkpoint/hub_client.cc
    checkpoint/import.cc
    checkpoint/json.cc
    checkpoint/low_rank.cc
    checkpoint/noise.cc
    checkpoint/quantization/config.cc
    checkpoint/quantization/fields.cc
    checkpoint/quantization/matrices.cc
    checkpoint/regex.cc
    checkpoint/safetensors.cc
    checkpoint/source.cc
    checkpoint/tokenizer.cc
    checkpoint/tokenizer/added_tokens.cc
    checkpoint/tokenizer/classes.cc
    checkpoint/tokenizer/stages.cc
    checkpoint/weights.cc
    decoder/decoder.cc
    decoder/pools.cc
    encoder/encoder.cc
    encoder/pooling.cc
    encoder/sentence_model.cc
    family.cc
    layers/activation.cc
    layers/attention.cc
    layers/experts.cc
    layers/linear.cc
    layers/mlp.cc
    layers/module.cc
    layers/norm.cc
    layers/recurrent.cc
    layers/rope.cc
    layers/texts.cc
    ${models}
  DEPS hvm_json hvm_mapped_file hvm_ops hvm_schema hvm_weights OpenSSL::Crypto
    PkgConfig::pcre2 ${CMAKE_DL_LIBS})
# Only the headers: the library is loaded when a download needs it.
target_include_directories(hvm_hf SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
