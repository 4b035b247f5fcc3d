#include "cudnn/attention_graph.h"

namespace stretto::cuda::cudnn {

std::optional<AttentionOperand> AttentionGraph::operand(AttentionTensor which,
                                                        bool is_backward) const {
  using enum AttentionTensor;
  using Result = std::optional<AttentionOperand>;
  const auto rows = [&](bool is_there, int64_t count, int64_t length, int64_t stride,
                        AttentionTensor offsets) -> Result {
    if (!is_there) return std::nullopt;
    return AttentionOperand{dtype,
                            {sequences, count, length, depth},
                            {length * stride, depth, stride, 1},
                            is_ragged ? std::optional(offsets) : std::nullopt};
  };
  const auto dense = [](bool is_there, DType type, const Shape& shape) -> Result {
    return is_there ? Result({type, shape, strides_for(shape)}) : std::nullopt;
  };
  switch (which) {
    case query:
    case grad_query:
      return rows(which == query || is_backward, heads, queries, query_stride, query_offsets);
    case key:
    case value: return rows(true, key_heads, keys, key_stride, key_offsets);
    case grad_key:
    case grad_value: return rows(is_backward, key_heads, keys, key_stride, key_offsets);
    case output:
    case grad_output:
      return rows(which == output || is_backward, heads, queries, heads * depth, output_offsets);
    // Not ragged, which only some GPUs would take.
    case statistics: return dense(has_backward, DType::float32, {sequences, heads, queries, 1});
    case query_lengths:
    case key_lengths: return dense(has_lengths, DType::int32, {sequences, 1, 1, 1});
    case query_offsets:
    case key_offsets:
    case output_offsets: return dense(is_ragged, DType::int64, {sequences + 1, 1, 1, 1});
    case bias:
      return dense(bias_sequences > 0, DType::float32, {bias_sequences, bias_heads, queries, keys});
    case dropout_seed:
    case dropout_offset: return dense(dropout > 0, DType::int64, {1, 1, 1, 1});
    case end: break;
  }
  return std::nullopt;
}

}  // namespace stretto::cuda::cudnn
