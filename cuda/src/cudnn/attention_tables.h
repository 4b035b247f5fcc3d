#pragma once

#include <map>

#include "cudnn/attention_graph.h"
#include "stretto/core/kernels/attention.h"

// The operands that cuDNN wants in another form than an AttentionProblem has them.
namespace stretto::cuda::cudnn {

using AttentionTensors = std::map<AttentionTensor, Tensor>;

/// The lengths, the offsets and the dropout's seed, in one launch; none if the graph needs none.
AttentionTensors attention_tables(const kernels::AttentionProblem& problem,
                                  const AttentionGraph& graph, Stream stream);

/// The problem's bias less its ALiBi, in the graph's shape.
Tensor attention_bias(const kernels::AttentionProblem& problem, const AttentionGraph& graph,
                      Stream stream);

/// Copies rows of queries, or else of keys, to [sequences, length, heads, D] with zeros for
/// padding.
void pad_rows(const kernels::AttentionProblem& problem, bool are_keys, const Tensor& rows,
              const Tensor& padded, Stream stream);
/// Copies them back.
void unpad_rows(const kernels::AttentionProblem& problem, bool are_keys, const Tensor& rows,
                const Tensor& padded, Stream stream);

}  // namespace stretto::cuda::cudnn
