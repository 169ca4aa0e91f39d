add_subdirectory(text)

hvm_library(hvm_constraint
  SOURCES llm/constraint/character_set.cc llm/constraint/constraint.cc
    llm/constraint/container_schemas.cc llm/constraint/engine.cc llm/constraint/json_schema.cc
    llm/constraint/mask_workers.cc llm/constraint/matcher.cc llm/constraint/regex.cc
    llm/constraint/regex_parser.cc
    llm/constraint/scalar_schemas.cc llm/constraint/string_formats.cc llm/constraint/subschema.cc
    llm/constraint/utf8_filter.cc
  DEPS hvm_text Threads::Threads)
target_link_libraries(hvm_constraint PRIVATE hvm_xgrammar)

hvm_library(hvm_vm
  SOURCES api/executor_api.cc api/model_api.cc api/tensors_api.cc
    device/cpu/cpu_device.cc device/cpu/host_arena.cc device/cpu/host_limits.cc
    device/cpu/shared_object.cc device/cpu/thread_pool.cc
    device/transfer.cc device/weights.cc
    executor/bindings.cc executor/executor.cc executor/matching.cc
    interpreter/interpreter.cc interpreter/symbols.cc loader/model.cc tensor.cc
  DEPS hvm_constraint hvm_schema hvm_text ${CMAKE_DL_LIBS})
target_sources(hvm_vm PRIVATE
  api/encoder_api.cc api/generator_api.cc
  llm/encoder.cc llm/generation.cc llm/generator.cc llm/language.cc llm/request.cc
  llm/constraint/constrainer.cc llm/sampling/decoding.cc llm/scheduler/scheduler.cc
  llm/state/page_allocator.cc llm/state/pool.cc llm/state/prefix.cc llm/state/recurrent_pool.cc
  llm/state/state_cache.cc
  llm/step/device_runner.cc llm/step/inputs.cc llm/step/outputs.cc)
set_source_files_properties(api/model_api.cc
  PROPERTIES COMPILE_DEFINITIONS HVM_VERSION_STRING="${PROJECT_VERSION}")
# The fuzz targets link a substitute for it, so that they run no code from a file.
set_source_files_properties(device/cpu/shared_object.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(HVM_CUDA)
  target_sources(hvm_vm PRIVATE
    device/cuda/cuda_device.cc device/cuda/driver.cc device/cuda/gpu.cc device/cuda/graph.cc
    device/cuda/launcher.cc device/cuda/queue.cc device/cuda/stopwatch.cc
    device/cuda/virtual_arena.cc)
  target_include_directories(hvm_vm SYSTEM PRIVATE ${HVM_CUDA_INCLUDE_DIR})
  # Nothing links this: it keeps the other branches' files compiled and linted.
  hvm_library(hvm_no_cuda SOURCES device/cuda/no_cublas_lt.cc device/cuda/no_cuda.cc
    DEPS hvm_schema)
else()
  target_sources(hvm_vm PRIVATE device/cuda/no_cuda.cc)
endif()
if(HVM_CUBLAS_LT)
  target_sources(hvm_vm PRIVATE device/cuda/cublas_lt.cc)
else()
  target_sources(hvm_vm PRIVATE device/cuda/no_cublas_lt.cc)
endif()

# libhvm.so and libhvm.a hold the same objects as the internal libraries.
set(objects $<TARGET_OBJECTS:hvm_vm> $<TARGET_OBJECTS:hvm_schema> $<TARGET_OBJECTS:hvm_base>
  $<TARGET_OBJECTS:hvm_json> $<TARGET_OBJECTS:hvm_text> $<TARGET_OBJECTS:hvm_constraint>
  $<TARGET_OBJECTS:hvm_xgrammar>)
add_library(hvm SHARED ${objects})
add_library(hvm_static STATIC ${objects})
add_library(hvm::hvm ALIAS hvm)
add_library(hvm::static ALIAS hvm_static)
foreach(library hvm hvm_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME hvm LINKER_LANGUAGE CXX)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE
    absl::status absl::statusor absl::strings absl::str_format absl::flat_hash_map
    ${pcre2_LINK_LIBRARIES} ${utf8proc_LINK_LIBRARIES}
    ${zstd_LINK_LIBRARIES} ${xxhash_LINK_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(hvm PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
target_link_options(hvm PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
