#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>

#include "cudnn/plans.h"

namespace stretto::cuda::cudnn {

/// The ids of a graph's tensors.
enum class AttentionTensor : uint8_t {
  query = 1,
  key,
  value,
  output,
  statistics,
  grad_output,
  grad_query,
  grad_key,
  grad_value,
  query_lengths,
  key_lengths,
  query_offsets,
  key_offsets,
  output_offsets,
  bias,
  dropout_seed,
  dropout_offset,
  end
};

struct AttentionOperand {
  DType dtype;
  Shape
      shape;  ///< [sequences, heads, length, channels], or a size of 1 where it lacks one of those.
  Shape strides;
  /// If it is ragged: the tensor that says at which element each sequence starts.
  std::optional<AttentionTensor> offsets{};
};

/// Both passes of attention, as cuDNN is told of them. Each distinct graph is compiled.
struct AttentionGraph {
  DType dtype{};
  int64_t sequences = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t queries = 0;  ///< With lengths, this and the next are upper bounds.
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t query_stride = 0;  ///< Between rows.
  int64_t key_stride = 0;
  bool has_lengths = false;
  bool is_ragged = false;  ///< It then has lengths too.
  bool is_staged = false;  ///< The rows are copied to and from tensors with padding.
  /// If there is one, key j is hidden from query i where j > i + right_bound.
  std::optional<int64_t> right_bound{};
  bool bounds_from_end = false;  ///< Then i counts as if the last query stood at the last key.
  int64_t bias_sequences = 0;    ///< 0 without a bias.
  int64_t bias_heads = 0;
  float scale = 1;
  float dropout = 0;
  bool has_backward = false;
  bool is_deterministic = false;

  /// Nothing, if that pass has no such tensor.
  std::optional<AttentionOperand> operand(AttentionTensor which, bool is_backward) const;

  friend auto operator<=>(const AttentionGraph&, const AttentionGraph&) = default;
};

/// By id. Those that a pass lacks are ignored.
using AttentionAddresses = std::array<void*, static_cast<size_t>(AttentionTensor::end)>;

/// One pass, compiled for tensor cores. Only one thread at a time may use it.
class AttentionPlan {
 public:
  virtual ~AttentionPlan() = default;
  virtual int64_t workspace_bytes() const = 0;
  virtual void execute(cudnnHandle_t handle, const AttentionAddresses& addresses,
                       void* workspace) const = 0;
};

/// Throws a Refusal if cuDNN has no such plan. The emulator replaces this function.
std::unique_ptr<AttentionPlan> plan_attention(const AttentionGraph& graph, bool is_backward,
                                              const Target& target);

}  // namespace stretto::cuda::cudnn
