#include <cudnn_frontend.h>

#include <map>
#include <mutex>

#include "core/check.h"
#include "cudnn/attention_graph.h"
#include "platform.h"

// cuDNN's backward pass of attention is a graph of some twenty nodes, which changes from version to
// version. NVIDIA's cudnn-frontend builds it. That is slow to compile, so it is confined to this
// file.

// The frontend finds cuDNN's functions through this.
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace stretto::cuda::cudnn {
namespace {

namespace frontend = cudnn_frontend;
using FrontendTensor = std::shared_ptr<frontend::graph::Tensor_attributes>;

frontend::DataType_t frontend_type(DType dtype) {
  switch (dtype) {
    case DType::float16: return frontend::DataType_t::HALF;
    case DType::bfloat16: return frontend::DataType_t::BFLOAT16;
    case DType::int32: return frontend::DataType_t::INT32;
    case DType::int64: return frontend::DataType_t::INT64;
    default: return frontend::DataType_t::FLOAT;
  }
}

void check_frontend(frontend::error_t status) {
  if (status.is_bad()) fail<Refusal>("{}", status.get_message());
}

class FrontendPlan : public AttentionPlan {
 public:
  FrontendPlan(const AttentionGraph& graph, bool is_backward, const Target& target)
      : described_(graph), is_backward_(is_backward) {
    graph_.set_io_data_type(frontend_type(graph.dtype))
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT)
        .set_sm_version(target.compute_capability);
    // A capture keeps its plans alive. Doing that itself, the frontend would load a second CUDA
    // runtime.
    graph_.set_cuda_graph_retention(frontend::CudaGraphRetention_t::NONE);
    is_backward ? describe_backward() : describe_forward();
    compile(target);
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void execute(cudnnHandle_t handle, const AttentionAddresses& addresses,
               void* workspace) const override {
    std::unordered_map<int64_t, void*> arguments;
    for (const auto& [id, tensor] : tensors_)
      arguments[tensor->get_uid()] = addresses.at(static_cast<size_t>(id));
    frontend::error_t status = graph_.execute(handle, arguments, workspace);
    require(status.is_good(), "attention: cuDNN failed: {}", status.get_message());
  }

 private:
  using enum AttentionTensor;

  void describe(AttentionTensor id, const FrontendTensor& tensor) {
    const std::optional<AttentionOperand> operand = described_.operand(id, is_backward_);
    if (!operand) fail("attention: the graph has no tensor {}", static_cast<int>(id));
    tensor->set_uid(static_cast<int64_t>(id))
        .set_data_type(frontend_type(operand->dtype))
        .set_dim({operand->shape.begin(), operand->shape.end()})
        .set_stride({operand->strides.begin(), operand->strides.end()});
    if (operand->offsets) tensor->set_ragged_offset(input(*operand->offsets));
    tensors_[id] = tensor;
  }

  FrontendTensor input(AttentionTensor id) {
    if (!tensors_.contains(id)) describe(id, graph_.tensor(frontend::graph::Tensor_attributes()));
    return tensors_.at(id);
  }

  void result(AttentionTensor id, const FrontendTensor& tensor) {
    tensor->set_output(true);
    describe(id, tensor);
  }

  template <class Attributes>
  Attributes attributes() {
    Attributes all;
    all.set_attn_scale(described_.scale);
    if (described_.has_lengths)
      all.set_padding_mask(true)
          .set_seq_len_q(input(AttentionTensor::query_lengths))
          .set_seq_len_kv(input(AttentionTensor::key_lengths));
    if (described_.right_bound) {
      all.set_diagonal_alignment(described_.bounds_from_end
                                     ? frontend::DiagonalAlignment_t::BOTTOM_RIGHT
                                     : frontend::DiagonalAlignment_t::TOP_LEFT)
          .set_diagonal_band_right_bound(static_cast<int>(*described_.right_bound));
    }
    if (described_.bias_sequences > 0) all.set_bias(input(AttentionTensor::bias));
    if (described_.dropout > 0)
      all.set_dropout(described_.dropout, input(AttentionTensor::dropout_seed),
                      input(AttentionTensor::dropout_offset));
    return all;
  }

  void describe_forward() {
    const auto [attended, log_sums] = graph_.sdpa(
        input(query), input(key), input(value),
        attributes<frontend::graph::SDPA_attributes>().set_generate_stats(described_.has_backward));
    result(output, attended);
    if (described_.has_backward) result(statistics, log_sums);
  }

  // Determinism must be asked for: an engine that adds atomically need not have the note that says
  // so.
  void describe_backward() {
    const auto [of_query, of_key, of_value] = graph_.sdpa_backward(
        input(query), input(key), input(value), input(output), input(grad_output),
        input(statistics),
        attributes<frontend::graph::SDPA_backward_attributes>().set_deterministic_algorithm(
            described_.is_deterministic));
    result(grad_query, of_query);
    result(grad_key, of_key);
    result(grad_value, of_value);
  }

  void compile(const Target& target) {
    if (!target.properties.empty()) {
      const auto properties = std::make_shared<frontend::DeviceProperties>();
      check_frontend(properties->deserialize({target.properties.begin(), target.properties.end()}));
      graph_.set_device_properties(properties);
    }
    check_frontend(graph_.validate());
    check_frontend(target.properties.empty() ? graph_.build_operation_graph(target.handle)
                                             : graph_.build_operation_graph());
    check_frontend(graph_.create_execution_plans({frontend::HeurMode_t::A}));
    graph_.select_numeric_notes({frontend::NumericalNote_t::TENSOR_CORE});
    if (described_.is_deterministic)
      graph_.deselect_numeric_notes({frontend::NumericalNote_t::NONDETERMINISTIC});
    check_frontend(graph_.check_support());
    check_frontend(graph_.build_plans());
    check_frontend(graph_.get_workspace_size(workspace_bytes_));
  }

  AttentionGraph described_;
  bool is_backward_;
  frontend::graph::Graph graph_;
  std::map<AttentionTensor, FrontendTensor> tensors_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<AttentionPlan> plan_attention(const AttentionGraph& graph, bool is_backward,
                                              const Target& target) {
  static std::once_flag loaded;
  std::call_once(loaded, [] {
    api();
    frontend::cudnn_dlhandle = platform::load_library(library_name());
  });
  try {
    return std::make_unique<FrontendPlan>(graph, is_backward, target);
  } catch (const std::runtime_error& error) {  // The frontend throws some of its refusals.
    throw Refusal(error.what());
  }
}

}  // namespace stretto::cuda::cudnn
