# The chat page is one response, with its style, its scripts and the Markdown parser inside it.
find_file(HVM_MARKED marked.min.js PATHS /usr/share/javascript/marked REQUIRED)
file(READ ${HVM_MARKED} marked)
# Within a script element, HTML gives this a meaning of its own.
string(REPLACE "<!--" "\\x3C!--" marked "${marked}")

foreach(file client.js markdown.js page.css page.html page.js)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ ${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tools/server/chat_page.h
  CONTENT "inline constexpr const char* kChatPage = R\"page(@page@)page\";\n" @ONLY)
