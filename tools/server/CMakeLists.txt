hvm_library(hvm_http SOURCES http/connection.cc http/request_reader.cc http/server.cc
  DEPS hvm_base Boost::headers Threads::Threads)

file(READ chat.html page)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/tools/server/chat_page.h
  CONTENT "inline constexpr const char* kChatPage = R\"page(@page@)page\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS chat.html)

# Of the VM it needs only the public interface, which whatever links it must supply.
hvm_library(hvm_server
  SOURCES catalog.cc openai/choice.cc openai/completion_request.cc openai/completions.cc conversation/conversation.cc
    kserve/inference.cc json.cc metrics.cc openai/model_list.cc openai/passages.cc router.cc runners.cc server.cc
    kserve/tensor_data.cc conversation/tool_calls.cc
  DEPS hvm_http nlohmann_json::nlohmann_json)
# Most of these files' time would go to compiling Boost or the JSON library again.
set_target_properties(hvm_http hvm_server PROPERTIES UNITY_BUILD ON)
