find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)

hvm_library(hvm_hf
  SOURCES
    decoder.cc
    decoder_families.cc
    encoder.cc
    http.cc
    hub.cc
    hub_client.cc
    import.cc
    json.cc
    layers.cc
    pooling.cc
    rotary.cc
    weights.cc
  DEPS hvm_mapped_file hvm_ops hvm_schema nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Only the headers: the library is loaded when a download needs it.
target_include_directories(hvm_hf SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
