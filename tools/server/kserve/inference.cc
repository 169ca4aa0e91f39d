// The Open Inference Protocol over HTTP, with Triton's extension for binary tensors.
#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/numbers.h"
#include "tools/server/endpoints.h"
#include "tools/server/kserve/tensor_data.h"

namespace hvm::server {
namespace {

constexpr const char* kVersion = "1";
constexpr size_t kMaxTensors = 4096;
constexpr size_t kMaxRank = 64;
constexpr int64_t kMaxSize = int64_t{1} << 53;

struct WantedOutput {
  std::string name;
  bool is_binary;
};

struct InferenceRequest {
  std::optional<std::string> id;
  std::vector<Tensor> inputs;        // They point into the body or into `elements`.
  std::deque<std::string> elements;  // Of the inputs that came as JSON.
  std::vector<WantedOutput> outputs;
};

ServedModel& TensorModel(const Call& call) {
  ServedModel& model = call.catalog.Find(call.model_in_path);
  if (model.task != Task::kGenerate) return model;
  throw Refusal(Status::kBadRequest,
                "'" + model.name + "' generates text and takes no tensors; use /v1/completions");
}

JsonObject TensorHead(const std::string& name, hvm_dtype dtype, const std::vector<int64_t>& shape) {
  return {{"name", name},
          {"datatype", DatatypeName(dtype)},
          {"shape", JsonArray(shape.begin(), shape.end())}};
}

JsonArray Signature(const std::vector<TensorInfo>& tensors) {
  JsonArray list;
  for (const TensorInfo& info : tensors)
    list.push_back(TensorHead(info.name, info.dtype, info.shape));
  return list;
}

// The value of a tensor's only known parameter. Others ask for shared memory or classification.
std::optional<Field> SoleParameter(Fields& tensor, const std::string& key) {
  const std::optional<Field> given = tensor.Find("parameters");
  if (!given) return std::nullopt;
  Fields parameters(*given);
  std::optional<Field> value = parameters.Find(key);
  parameters.Allow("content_type", "np");  // KServe's default.
  parameters.RefuseTheRest();
  return value;
}

// A binary input's bytes are taken from the start of `binary`.
void ReadInput(const Field& item, std::string_view& binary, InferenceRequest& request) {
  Fields fields(item);
  Tensor& tensor = request.inputs.emplace_back(
      Tensor{.name = fields.Get("name").String(), .dtype = ReadDatatype(fields.Get("datatype"))});
  if (tensor.name.find('\0') != std::string::npos) throw fields.Get("name").Unexpected("a name");
  for (const Field& size : fields.Get("shape").Items(0, kMaxRank)) {
    tensor.shape.push_back(size.Integer(0, kMaxSize));
  }
  const std::optional<Field> size = SoleParameter(fields, "binary_data_size");
  if (!size) {
    request.elements.push_back(ReadElements(fields.Get("data"), tensor.dtype, tensor.shape));
    tensor.data = request.elements.back().data();
    return;
  }
  fields.Allow("data", JsonArray());
  const size_t bytes = ByteCount(tensor.dtype, tensor.shape);
  if (size->Integer(0, kMaxSize) != bytes) {
    throw size->Unexpected(absl::StrCat(bytes, ", which its shape and datatype take"));
  }
  if (bytes > binary.size()) {
    throw BadField(size->name(), "is ", bytes, ", but the body has only ", binary.size(), " left");
  }
  if (tensor.dtype == HVM_BOOL &&
      std::ranges::any_of(binary.substr(0, bytes), [](uint8_t byte) { return byte > 1; })) {
    throw BadField(item.name(), "is BOOL, but has bytes other than 0 and 1");
  }
  tensor.data = const_cast<char*>(binary.data());  // Inputs are never written.
  binary.remove_prefix(bytes);
}

std::vector<WantedOutput> ReadOutputs(Fields& fields, const std::vector<TensorInfo>& declared) {
  // The request's other parameters, such as a priority, do not change the answer.
  const std::optional<Field> parameters = fields.Find("parameters");
  const bool are_binary = parameters && Fields(*parameters).Flag("binary_data_output");
  std::vector<WantedOutput> outputs;
  if (const std::optional<Field> list = fields.Find("outputs")) {
    for (const Field& item : list->Items(0, declared.size())) {
      Fields output(item);
      const Field name = output.Get("name");
      if (std::ranges::count(declared, name.String(), &TensorInfo::name) == 0) {
        throw name.Unexpected("one of the model's outputs, " + Dump(Signature(declared)));
      }
      const std::optional<Field> is_binary = SoleParameter(output, "binary_data");
      outputs.push_back({name.String(), is_binary ? is_binary->Bool() : are_binary});
    }
  }
  if (!outputs.empty()) return outputs;
  for (const TensorInfo& info : declared) outputs.push_back({info.name, are_binary});
  return outputs;
}

// The request for a body that is only the elements of a model's one input.
Json RawRequest(const Model& model, size_t bytes) {
  const std::vector<TensorInfo> inputs = model.inputs();
  if (inputs.size() != 1 || std::ranges::count(inputs[0].shape, -1) > 1) {
    throw Refusal(Status::kBadRequest,
                  "a request without JSON needs a model with one input, of which at most one size "
                  "varies; this one takes " +
                      Dump(Signature(inputs)));
  }
  std::vector<int64_t> shape = inputs[0].shape;
  if (const auto varying = std::ranges::find(shape, -1); varying != shape.end()) {
    *varying = 1;
    *varying = static_cast<int64_t>(bytes / std::max<size_t>(ByteCount(inputs[0].dtype, shape), 1));
  }
  if (ByteCount(inputs[0].dtype, shape) != bytes) {
    throw Refusal(Status::kBadRequest,
                  absl::StrCat("a body of ", bytes, " bytes does not fit the model's input, ",
                               Dump(Signature(inputs))));
  }
  JsonObject input = TensorHead(inputs[0].name, inputs[0].dtype, shape);
  input["parameters"] = JsonObject{{"binary_data_size", bytes}};
  return JsonObject{{"inputs", JsonArray(1, input)},
                    {"parameters", JsonObject{{"binary_data_output", true}}}};
}

void ReadInferenceRequest(const HttpRequest& http, const Model& model, InferenceRequest& request) {
  size_t json_bytes = http.body.size();
  if (const std::string length = http.Header(kJsonLengthHeader);
      !length.empty() &&
      (!absl::SimpleAtoi(length, &json_bytes) || json_bytes > http.body.size())) {
    throw Refusal(Status::kBadRequest,
                  absl::StrCat("Inference-Header-Content-Length is '", length,
                               "'; give the JSON's size, within the body's ", http.body.size()));
  }
  const bool is_raw = http.Header(kJsonLengthHeader) == "0";
  const Json body = is_raw ? RawRequest(model, http.body.size())
                           : ParseJson(std::string_view(http.body).substr(0, json_bytes));
  std::string_view binary = std::string_view(http.body).substr(json_bytes);
  Fields fields(body);
  if (const std::optional<Field> id = fields.Find("id")) request.id = id->String();
  for (const Field& item : fields.Get("inputs").Items(0, kMaxTensors)) {
    ReadInput(item, binary, request);
  }
  if (!binary.empty()) {
    throw Refusal(Status::kBadRequest,
                  absl::StrCat("the body ends with ", binary.size(),
                               " bytes that no input's `binary_data_size` accounts for"));
  }
  request.outputs = ReadOutputs(fields, model.outputs());
}

void CheckTensorAnswer(size_t bytes, int64_t max_bytes) {
  if (std::cmp_less_equal(bytes, max_bytes)) return;
  throw AnswerTooLarge("takes at least", static_cast<int64_t>(bytes), max_bytes,
                       "send smaller inputs, or ask for fewer outputs or binary ones", "outputs");
}

// By the shapes alone. In JSON, an element takes at least a digit and a comma.
void CheckOutputShapes(const InferenceRequest& request, const Tensors& results, int64_t max_bytes) {
  size_t bytes = 0;
  for (const auto& [name, is_binary] : request.outputs) {
    const Tensor& tensor = results.at(name);
    bytes += ByteCount(is_binary ? tensor.dtype : HVM_I16, tensor.shape);
    CheckTensorAnswer(bytes, max_bytes);
  }
}

// The elements are written directly, since a JSON value for each would take far more memory.
HttpResponse InferenceResponse(const std::string& model, const InferenceRequest& request,
                               const Tensors& results, int64_t max_bytes) {
  CheckOutputShapes(request, results, max_bytes);
  JsonObject head = {{"model_name", model}, {"model_version", kVersion}};
  if (request.id) head["id"] = *request.id;
  std::string outputs;
  std::vector<std::string_view> binaries;
  size_t binary_bytes = 0;
  for (const auto& [name, is_binary] : request.outputs) {
    const Tensor& tensor = results.at(name);
    const std::string_view bytes(static_cast<const char*>(tensor.data),
                                 ByteCount(tensor.dtype, tensor.shape));
    JsonObject output = TensorHead(name, tensor.dtype, tensor.shape);
    if (is_binary) {
      output["parameters"] = JsonObject{{"binary_data_size", bytes.size()}};
      AppendItem(outputs, Dump(output));
      binaries.push_back(bytes);
      binary_bytes += bytes.size();
    } else {
      AppendItem(outputs,
                 WithMember(Dump(output), "data", WriteElements(bytes, tensor.dtype, max_bytes)));
    }
    CheckTensorAnswer(outputs.size() + binary_bytes, max_bytes);
  }
  HttpResponse response = {WithMember(Dump(head), "outputs", outputs.insert(0, "[").append("]"))};
  if (binaries.empty()) return response;
  response.content_type = "application/octet-stream";
  response.headers = {{"Inference-Header-Content-Length", std::to_string(response.body.size())}};
  for (const std::string_view bytes : binaries) response.body += bytes;
  return response;
}

}  // namespace

void DescribeServer(const Call& call) {
  call.exchange->Respond({Dump(JsonObject{{"name", "hidet-vm"},
                                          {"version", hvm_version()},
                                          {"extensions", JsonArray(1, "binary_tensor_data")}})});
}

void DescribeModel(const Call& call) {
  const ServedModel& model = TensorModel(call);
  call.exchange->Respond({Dump(JsonObject{{"name", model.name},
                                          {"versions", JsonArray(1, kVersion)},
                                          {"platform", "hidet-vm"},
                                          {"inputs", Signature(model.model.inputs())},
                                          {"outputs", Signature(model.model.outputs())}})});
}

void ReportModelReady(const Call& call) {
  const ServedModel& model = call.catalog.Find(call.model_in_path);
  call.exchange->Respond({Dump(JsonObject{{"name", model.name}, {"ready", true}})});
}

void Infer(const Call& call) {
  ServedModel& model = TensorModel(call);
  call.exchange->Note("model", model.name);
  const auto request = std::make_shared<InferenceRequest>();
  ReadInferenceRequest(call.exchange->request(), model.model, *request);
  Job job = call.NewJob(model);
  job.inputs = request->inputs;
  const int64_t max_bytes = call.max_answer_bytes;
  job.on_shapes = [request, max_bytes](const Tensors& shapes) {
    CheckOutputShapes(*request, shapes, max_bytes);
  };
  job.on_outputs = [exchange = call.exchange, &model, request, max_bytes](const Tensors& results) {
    exchange->Respond(InferenceResponse(model.name, *request, results, max_bytes));
  };
  model.runners->Push(std::move(job));
}

}  // namespace hvm::server
