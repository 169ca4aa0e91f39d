find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)

hvm_library(hvm_mapped_file SOURCES mapped_file.cc DEPS hvm_ir hvm_schema)

add_subdirectory(onnx)

hvm_library(hvm_hf
  SOURCES
    decoder/decoder.cc
    models/decoder_families.cc
    models/encoder.cc
    checkpoint/http.cc
    checkpoint/hub.cc
    checkpoint/hub_client.cc
    checkpoint/import.cc
    checkpoint/json.cc
    checkpoint/tokenizer.cc
    layers/layers.cc
    layers/pooling.cc
    layers/rotary.cc
    checkpoint/weights.cc
  DEPS hvm_mapped_file hvm_ops hvm_schema nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Only the headers: the library is loaded when a download needs it.
target_include_directories(hvm_hf SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
