# Holds every #include to the table of layers in docs/architecture.md. Run it with -DROOT=CHECKOUT.
cmake_minimum_required(VERSION 3.22)

# Fails for each #include under `folder`, but for those under EXCEPT, that does not match ONLY, or
# that names a part of the project other than those in USES.
function(check_layer folder)
  cmake_parse_arguments(ARG "" "EXCEPT;ONLY" "USES" ${ARGN})
  set(forbidden schema vm compiler tools/cli tools/server tools/python tests bench docs "[^\"]*\\.\\.")
  list(REMOVE_ITEM forbidden "" ${ARG_USES})
  list(JOIN forbidden "|" forbidden)

  file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/${folder}/*)
  list(FILTER files INCLUDE REGEX "\\.(cc?|h|hpp|cuh?|h\\.in)$")
  if(ARG_EXCEPT)
    list(FILTER files EXCLUDE REGEX "^${ARG_EXCEPT}/")
  endif()
  if(NOT files)
    message(SEND_ERROR "${ROOT}/${folder} holds no sources")
  endif()
  foreach(file IN LISTS files)
    file(STRINGS ${ROOT}/${file} lines REGEX "^ *# *include")
    foreach(line IN LISTS lines)
      if(line MATCHES "include *[\"<](${forbidden})/" OR (ARG_ONLY AND NOT line MATCHES "${ARG_ONLY}"))
        message(SEND_ERROR "${file} may not have ${line}")
      endif()
    endforeach()
  endforeach()
endfunction()

check_layer(include ONLY "(<[a-z_]+|<std[a-z]+\\.h|\"hvm/[a-z]+\\.h(pp)?)[>\"]")
check_layer(schema USES schema)
check_layer(vm USES schema vm)
check_layer(compiler EXCEPT compiler/tune USES schema compiler)
check_layer(compiler/tune USES schema compiler vm)

# Within compiler/, a folder includes only itself and those before it.
set(allowed "")
foreach(folder kernels ir weights ops passes fusion codegen schedule toolchain lower tune frontend)
  list(APPEND allowed ${folder})
  list(JOIN allowed "|" pattern)
  check_layer(compiler/${folder} USES schema compiler vm
    ONLY "include *(<|\"(compiler/(${pattern})|absl|google|hvm|schema|vm)/)")
endforeach()

check_layer(tools/server USES schema tools/server)
check_layer(tools/cli USES schema vm compiler tools/cli tools/server)
