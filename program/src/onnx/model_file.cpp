// The numbers of the fields are those of onnx.proto.

#include "onnx/model_file.h"

#include <array>
#include <protozero/pbf_writer.hpp>

#include "core/check.h"
#include "core/files.h"
#include "stretto/autograd/conversion.h"
#include "stretto/core/version.h"

namespace stretto::onnx {
namespace {

using Message = protozero::pbf_writer;

constexpr int64_t ir_version = 8;
constexpr int64_t operator_set = 18;
// A message has less than 2 GiB, and the nodes need some of that.
constexpr int64_t most_inline_bytes = int64_t{2000} << 20;
// Shape inference reads small tensors, and only within the file.
constexpr int64_t least_external_bytes = 1024;
constexpr int64_t external_alignment = 4096;  // So that a runtime can map them.

/// The second file, which is written as the tensors come.
struct ExternalData {
  explicit ExternalData(const std::filesystem::path& path) : file(path), name(path.filename()) {}

  /// Returns where they start.
  int64_t append(std::string_view bytes) {
    const int64_t start = round_up(size, external_alignment);
    file.write(std::string(start - size, '\0'));
    file.write(bytes);
    size = start + std::ssize(bytes);
    return start;
  }

  AtomicFile file;
  std::string name;
  int64_t size = 0;
};

void write_entry(Message entry, const std::string& key, const std::string& value) {
  entry.add_string(1, key);
  entry.add_string(2, value);
}

void write_tensor(Message message, const Name& name, const Tensor& value, ExternalData* external) {
  const Tensor host = contiguous(to(to(value, Device::cpu()), graph_type(value.dtype())));
  const std::string_view bytes(static_cast<const char*>(host.raw_data()),
                               host.numel() * size_of(host.dtype()));
  for (const int64_t size : host.shape()) message.add_int64(1, size);
  message.add_int64(2, type_code(host.dtype()));
  message.add_string(8, name);
  if (external == nullptr || std::ssize(bytes) < least_external_bytes)
    return message.add_bytes(9, bytes.data(), bytes.size());
  write_entry({message, 13}, "location", external->name);
  write_entry({message, 13}, "offset", std::to_string(external->append(bytes)));
  write_entry({message, 13}, "length", std::to_string(bytes.size()));
  message.add_enum(14, 1);
}

void write_attribute(Message message, const NodeAttributes::value_type& attribute) {
  const auto& [name, value] = attribute;
  message.add_string(1, name);
  if (const auto* real = std::get_if<double>(&value))
    message.add_float(2, static_cast<float>(*real));
  if (const auto* integer = std::get_if<int64_t>(&value)) message.add_int64(3, *integer);
  if (const auto* text = std::get_if<std::string>(&value)) message.add_string(4, *text);
  if (const auto* list = std::get_if<Integers>(&value)) {
    for (const int64_t element : *list) message.add_int64(8, element);
  }
  message.add_enum(20, std::array{2, 1, 3, 7}.at(value.index()));
}

void write_node(Message message, const Node& node) {
  for (const Name& input : node.inputs) message.add_string(1, input);
  for (const Name& output : node.outputs) message.add_string(2, output);
  message.add_string(3, node.outputs[0]);
  message.add_string(4, node.type);
  for (const auto& attribute : node.attributes) write_attribute({message, 5}, attribute);
}

void write_port(Message message, const Port& port) {
  // Written apart, since a nested writer would drop the empty shape of a scalar.
  std::string dims;
  Message shape(dims);
  for (const auto& size : port.dims) {
    Message dim(shape, 1);
    size.index() == 0 ? dim.add_int64(1, std::get<0>(size)) : dim.add_string(2, std::get<1>(size));
  }
  message.add_string(1, port.name);
  Message type(message, 2);
  Message tensor_type(type, 1);
  tensor_type.add_int64(1, type_code(port.dtype));
  tensor_type.add_message(2, dims);
}

void write_graph(Message message, const Graph& graph, ExternalData* external) {
  for (const Node& node : graph.nodes) write_node({message, 1}, node);
  message.add_string(2, "main");
  for (const auto& [name, value] : graph.constants)
    write_tensor({message, 5}, name, value, external);
  for (const Port& input : graph.inputs) write_port({message, 11}, input);
  for (const Port& output : graph.outputs) write_port({message, 12}, output);
}

/// A slip of the hand must not replace the weights that are being exported.
void check_replaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return;
  require<UsageError>(path.extension() == ".onnx" && !std::filesystem::is_directory(path, ignored),
                      "{} exists and is no .onnx file; name a new file", path.string());
}

}  // namespace

void write_model(const Graph& graph, const std::filesystem::path& path,
                 const OnnxOptions& options) {
  check_replaceable(path);
  int64_t weight_bytes = 0;
  for (const auto& [name, value] : graph.constants)
    weight_bytes += value.numel() * size_of(graph_type(value.dtype()));
  const bool fits = weight_bytes <= most_inline_bytes;
  require<UsageError>(fits || options.external_data.value_or(true),
                      "export_onnx: one file cannot hold {} bytes of weights; allow external_data",
                      weight_bytes);
  make_directories(std::filesystem::absolute(path).parent_path());
  std::optional<ExternalData> external;
  if (options.external_data.value_or(!fits)) external.emplace(path.string() + ".data");

  std::string bytes;
  if (!external) bytes.reserve(weight_bytes + 256 * (graph.nodes.size() + graph.constants.size()));
  Message model(bytes);
  model.add_int64(1, ir_version);
  model.add_string(2, "Stretto");
  model.add_string(3, STRETTO_VERSION);
  write_graph({model, 7}, graph, external ? &*external : nullptr);
  Message(model, 8).add_int64(2, operator_set);
  for (const auto& [key, value] : options.metadata) write_entry({model, 14}, key, value);

  AtomicFile file(path);
  file.write(bytes);
  if (external) external->file.commit();
  file.commit();
}

}  // namespace stretto::onnx
