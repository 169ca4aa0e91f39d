// The endpoints that deal with models. docs/serving.md gives their fields.
#pragma once

#include "tools/server/call.h"

namespace hvm::server {

// OpenAI's API, and what other servers have beside it.
void ListModels(const Call& call);
void RetrieveModel(const Call& call);
void CompleteChat(const Call& call);
void CompleteText(const Call& call);
void CreateResponse(const Call& call);
void Embed(const Call& call);
void Rerank(const Call& call);
void Tokenize(const Call& call);
void Detokenize(const Call& call);

// Anthropic's API.
void CreateMessage(const Call& call);
void CountMessageTokens(const Call& call);

// The Open Inference Protocol. With this header, binary tensors follow a request's JSON.
inline constexpr const char* kJsonLengthHeader = "inference-header-content-length";
void DescribeServer(const Call& call);
void DescribeModel(const Call& call);
void ReportModelReady(const Call& call);
void Infer(const Call& call);

}  // namespace hvm::server
