hvm_library(hvm_http SOURCES http/connection.cc http/request_reader.cc http/server.cc
  DEPS hvm_base Boost::headers Threads::Threads)

add_subdirectory(page)

# Of the VM it needs only the public interface, which whatever links it must supply.
hvm_library(hvm_server
  SOURCES access.cc catalog.cc error_response.cc json.cc log.cc metrics.cc router.cc runners.cc
    server.cc
    anthropic/message_writer.cc anthropic/messages.cc
    conversation/chat_style.cc conversation/conversation.cc conversation/generate.cc
    conversation/history.cc conversation/inquiry.cc conversation/prompt.cc
    kserve/inference.cc kserve/tensor_data.cc
    openai/chat_messages.cc openai/choice.cc openai/completion_writer.cc openai/completions.cc
    openai/log_probabilities.cc openai/model_list.cc openai/passages.cc openai/response_writer.cc
    openai/responses.cc openai/shared_fields.cc openai/tokens.cc
    reply/call_reader.cc reply/constraint.cc reply/flat_schema.cc reply/formats.cc
    reply/literal_reader.cc reply/reply_parser.cc reply/tagged_reader.cc reply/tool.cc
  DEPS hvm_http hvm_json PkgConfig::utf8proc)
# Most of these files' time would go to compiling Boost again.
set_target_properties(hvm_http hvm_server PROPERTIES UNITY_BUILD ON)
