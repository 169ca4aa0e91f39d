find_package(CLI11 REQUIRED)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)

hvm_library(hvm_arrays SOURCES tensors/array.cc tensors/array_files.cc tensors/npy.cc DEPS hvm_vm PkgConfig::zip)

add_executable(hidet-vm
  files.cc main.cc session.cc
  chat/answer.cc chat/chat.cc chat/interruptions.cc chat/line_editor.cc
  commands/against.cc commands/bench.cc commands/bench_decoder.cc commands/cache.cc
  commands/compilation.cc commands/compile.cc commands/inspect.cc commands/perplexity.cc
  commands/run.cc commands/run_text.cc commands/verify.cc
  tensors/dims.cc tensors/formula.cc tensors/inputs.cc
  inspect/catalog.cc inspect/dot.cc inspect/dry_run.cc inspect/view.cc
  watch/comparison.cc watch/dump.cc watch/finite.cc watch/profile.cc watch/profile_table.cc
  watch/stepper.cc watch/timing.cc watch/watch.cc)
# Watching a run takes more of the VM than libhvm exports.
target_link_libraries(hidet-vm PRIVATE
  hvm_arrays hvm_cli_json hvm_server hvm_vm hvm_compiler hvm_details hvm_lower_trace hvm_schema
  CLI11::CLI11 PkgConfig::edit)
# Optimising CLI11 and the JSON library would triple these files' build time for no gain.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
add_library(hvm_cli_json OBJECT
  json.cc reports.cc inspect/extract.cc inspect/page.cc inspect/view_json.cc watch/profile_json.cc)
target_compile_options(hvm_cli_json PRIVATE -O0)
target_link_libraries(hvm_cli_json PRIVATE hvm_json hvm_text)

foreach(kind html css js)
  file(READ inspect/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inspect/page.${kind})
endforeach()
configure_file(inspect/page_text.h.in ${PROJECT_BINARY_DIR}/generated/tools/cli/inspect/page_text.h
  @ONLY)

# For tools/dev/races.
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_executable(serve_alone serve_alone.cc)
  target_link_libraries(serve_alone PRIVATE hvm_server hvm CLI11::CLI11)
endif()
