#include "cudnn/attention_tables.h"

#include "allocator.h"
#include "core/kernels/attention_layout.h"
#include "kernels/grid.cuh"
#include "kernels/offsets.cuh"

namespace stretto::cuda::cudnn {
namespace {

struct Tables {
  int32_t* query_lengths;
  int32_t* key_lengths;
  int64_t* query_offsets;
  int64_t* key_offsets;
  int64_t* output_offsets;
  int64_t* seed;
  int64_t* offset;
};

STRETTO_KERNEL void attention_tables_kernel(AttentionLayout layout, int64_t sequences,
                                            Dropping dropping, Tables tables) {
  // Each call has a key of its own, so it does not matter how many numbers cuDNN draws from it.
  if (thread_number() == 0 && dropping) {
    const Dropping::Words words = dropping.draw(0);
    *tables.seed = static_cast<int64_t>(uint64_t{words[0]} << 31U ^ words[1]);
    *tables.offset = 0;
  }
  for (int64_t s = thread_number(); s <= sequences; s += thread_count()) {
    const bool is_end = s == sequences;
    const AttentionSpan span = layout.span(is_end ? s - 1 : s);
    const int64_t first_query = span.first_query + (is_end ? span.queries : 0);
    tables.query_offsets[s] = layout.query_at(first_query, 0);
    tables.key_offsets[s] = layout.key_at(span.first_key + (is_end ? span.keys : 0), 0);
    tables.output_offsets[s] = layout.line(first_query, 0) * layout.depth;
    // A sequence without keys is left out, and so keeps its zeros.
    tables.query_lengths[s] = static_cast<int32_t>(span.real_keys > 0 ? span.queries : 0);
    tables.key_lengths[s] = static_cast<int32_t>(span.real_keys);
  }
}

struct BiasShape {
  int64_t count;
  Divisor heads;
  Divisor queries;
  Divisor keys;
};

STRETTO_KERNEL void attention_bias_kernel(AttentionLayout layout, AttentionBias<float> given,
                                          const float* slopes, BiasShape shape, float* bias) {
  for (int64_t at = thread_number(); at < shape.count; at += thread_count()) {
    int64_t rest = at;
    const int64_t j = shape.keys.take(rest);
    const int64_t i = shape.queries.take(rest);
    const int64_t head = shape.heads.take(rest);
    const float* added = i < layout.queries && j < layout.keys ? given.of(rest, head) : nullptr;
    const auto distance = static_cast<float>(std::abs(layout.offset + i - j));
    bias[at] = (added != nullptr ? added[i * layout.keys + j] : 0) -
               (slopes != nullptr ? slopes[head] * distance : 0);
  }
}

struct PaddedRows {
  int64_t count;
  Divisor length;
  Divisor width;
  int64_t stride;  // Of the rows without padding.
  bool are_keys;
};

/// Its sizes count vectors of 16 bytes.
template <bool Pads>
STRETTO_KERNEL void move_rows_kernel(AttentionLayout layout, PaddedRows shape, const uint4* from,
                                     uint4* to) {
  for (int64_t at = thread_number(); at < shape.count; at += thread_count()) {
    int64_t rest = at;
    const int64_t column = shape.width.take(rest);
    const int64_t i = shape.length.take(rest);
    const AttentionSpan span = layout.span(rest);
    const bool is_real = i < (shape.are_keys ? span.keys : span.queries);
    const int64_t packed =
        ((shape.are_keys ? span.first_key : span.first_query) + i) * shape.stride + column;
    if constexpr (Pads) {
      to[at] = is_real ? from[packed] : uint4{};
    } else if (is_real) {
      to[packed] = from[at];
    }
  }
}

template <bool Pads>
void move_rows(const kernels::AttentionProblem& problem, bool are_keys, const Tensor& rows,
               const Tensor& padded, Stream stream) {
  const int64_t vector = alignment_bytes / size_of(rows.dtype());
  const PaddedRows shape{padded.numel() / vector, Divisor(padded.size(1)),
                         Divisor(rows.size(1) * rows.size(2) / vector),
                         AttentionLayout::row_stride(rows) / vector, are_keys};
  launch({Pads ? "pad_rows" : "unpad_rows", {rows, padded}}, move_rows_kernel<Pads>,
         blocks_for(shape.count, stream), stream, AttentionLayout(problem), shape,
         static_cast<const uint4*>((Pads ? rows : padded).raw_data()),
         static_cast<uint4*>((Pads ? padded : rows).mutable_raw_data()));
}

}  // namespace

void pad_rows(const kernels::AttentionProblem& problem, bool are_keys, const Tensor& rows,
              const Tensor& padded, Stream stream) {
  move_rows<true>(problem, are_keys, rows, padded, stream);
}

void unpad_rows(const kernels::AttentionProblem& problem, bool are_keys, const Tensor& rows,
                const Tensor& padded, Stream stream) {
  move_rows<false>(problem, are_keys, rows, padded, stream);
}

AttentionTensors attention_tables(const kernels::AttentionProblem& problem,
                                  const AttentionGraph& graph, Stream stream) {
  using enum AttentionTensor;
  if (!graph.has_lengths && graph.dropout == 0) return {};
  AttentionTensors all;
  const auto table = [&](AttentionTensor id, DType dtype) {
    return all[id] = scratch({problem.sequences + 1}, dtype, stream);
  };
  const Tables tables{out<int32_t>(table(query_lengths, DType::int32)),
                      out<int32_t>(table(key_lengths, DType::int32)),
                      out<int64_t>(table(query_offsets, DType::int64)),
                      out<int64_t>(table(key_offsets, DType::int64)),
                      out<int64_t>(table(output_offsets, DType::int64)),
                      out<int64_t>(table(dropout_seed, DType::int64)),
                      out<int64_t>(table(dropout_offset, DType::int64))};
  const Label label("attention_tables", {all[query_lengths], all[key_lengths], all[query_offsets],
                                         all[key_offsets], all[output_offsets]});
  launch(label, attention_tables_kernel, blocks_for(problem.sequences + 1, stream), stream,
         AttentionLayout(problem), problem.sequences, Dropping(problem.dropout), tables);
  return all;
}

Tensor attention_bias(const kernels::AttentionProblem& problem, const AttentionGraph& graph,
                      Stream stream) {
  Tensor bias = scratch({graph.bias_sequences, graph.bias_heads, graph.queries, graph.keys},
                        DType::float32, stream);
  launch({"attention_bias", {problem.bias, bias}}, attention_bias_kernel,
         blocks_for(bias.numel(), stream), stream, AttentionLayout(problem),
         AttentionBias<float>(problem.bias), in<float>(problem.slopes),
         {bias.numel(), Divisor(graph.bias_heads), Divisor(graph.queries), Divisor(graph.keys)},
         out<float>(bias));
  return bias;
}

}  // namespace stretto::cuda::cudnn
