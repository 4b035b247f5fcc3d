#include "cudnn/attention.h"

#include <algorithm>
#include <optional>

#include "allocator.h"
#include "core/check.h"
#include "core/memory/views.h"
#include "cudnn/runner.h"
#include "families.h"

namespace stretto::cuda::cudnn {
namespace {

/// Nothing, if the problem or one of its `others` is of a kind that the operation does not take.
std::optional<AttentionShape> shape_of(const kernels::AttentionProblem& problem,
                                       std::vector<Tensor> others) {
  others.insert(others.end(), {problem.query, problem.key, problem.value});
  const auto is_aligned = [](const Tensor& x) {
    return reinterpret_cast<uintptr_t>(x.raw_data()) % alignment_bytes == 0;
  };
  const Tensor& query = problem.query;
  if (CUDNN_VERSION < 91700 || size_of(query.dtype()) != 2 || query.size(2) % 8 != 0 ||
      problem.starts.defined() || problem.causal || problem.slopes.defined() ||
      problem.dropout.state.defined() || !std::ranges::all_of(others, is_aligned)) {
    return std::nullopt;
  }
  return AttentionShape{query.dtype(),
                        problem.sequences,
                        query.size(1),
                        problem.queries,
                        problem.keys,
                        query.size(2),
                        problem.key_lengths.defined()};
}

Tensor filled(const Shape& shape, int64_t value, DType dtype, Stream stream) {
  Tensor result = scratch(shape, dtype, stream);
  fill({static_cast<double>(value), result}, stream);
  return result;
}

/// The lengths of the queries and of the keys, as int32.
std::vector<Tensor> lengths_of(const kernels::AttentionProblem& problem, Stream stream) {
  if (!problem.key_lengths.defined()) return {};
  const Shape shape{problem.sequences};
  const Tensor clamped = filled(shape, problem.keys, DType::int64, stream);
  binary({kernels::BinaryOp::minimum, clamped, problem.key_lengths, clamped}, stream);
  binary({kernels::BinaryOp::maximum, clamped, filled(shape, 0, DType::int64, stream), clamped},
         stream);
  const Tensor keys = scratch(shape, DType::int32, stream);
  copy({clamped, keys}, stream);
  return {filled(shape, problem.queries, DType::int32, stream), keys};
}

/// Our log-sums, in the order of cuDNN's dimensions.
Tensor by_head(const Tensor& log_sums, const AttentionShape& shape) {
  return views::restride(log_sums, {shape.sequences, shape.heads, shape.queries},
                         {shape.queries * shape.heads, 1, shape.heads});
}

/// `gradients` are those of the output, the query, the key and the value; or none.
bool try_pass(const kernels::AttentionProblem& problem, const AttentionShape& shape,
              const Tensor& output, const Tensor& statistics, const std::vector<Tensor>& gradients,
              Stream stream) {
  const bool is_backward = !gradients.empty();
  const auto scale = static_cast<float>(problem.scale);
  Job job{is_backward ? kernels::AttentionBackward::name : kernels::Attention::name,
          {shape.sequences, shape.heads, shape.queries, shape.keys, shape.depth,
           shape.has_padding ? 1 : 0},
          shape.dtype,
          [&] { return describe_attention(shape, is_backward); },
          {problem.query.raw_data(), problem.key.raw_data(), problem.value.raw_data(),
           output.raw_data(), statistics.raw_data(), &scale}};
  const std::vector<Tensor> lengths = lengths_of(problem, stream);
  for (const std::vector<Tensor>& more : {lengths, gradients}) {
    for (const Tensor& x : more) job.addresses.push_back(x.raw_data());
  }
  // cuDNN need not write what padding hides.
  for (const Tensor& result :
       is_backward ? std::vector(gradients.begin() + 1, gradients.end()) : std::vector{output}) {
    result.mutable_raw_data();  // Counts the change.
    if (shape.has_padding) fill({0, result}, stream);
  }
  return try_job(job, stream);
}

}  // namespace

#if CUDNN_VERSION >= 91700

Descriptor describe_attention(const AttentionShape& shape, bool is_backward) {
  Descriptor operation(is_backward ? CUDNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR
                                   : CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  int64_t id = 0;
  const auto dense = [&](const Shape& sizes, DType dtype) {
    return describe_tensor(++id, sizes, strides_for(sizes), dtype);
  };
  const auto rows = [&](int64_t length) {
    const int64_t width = shape.heads * shape.depth;
    return describe_tensor(++id, {shape.sequences, shape.heads, length, shape.depth},
                           {length * width, shape.depth, width, 1}, shape.dtype)
        .finalize();
  };
  const auto add = [&](cudnnBackendAttributeName_t forward, cudnnBackendAttributeName_t backward,
                       const Descriptor& tensor) {
    operation.set(is_backward ? backward : forward, tensor);
  };
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_QDESC,
      rows(shape.queries));
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_KDESC, rows(shape.keys));
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_VDESC, rows(shape.keys));
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, CUDNN_ATTR_OPERATION_SDPA_BWD_ODESC,
      rows(shape.queries));
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_STATSDESC,
      dense({shape.sequences, shape.heads, shape.queries, 1}, DType::float32).finalize());
  add(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_SCALEDESC,
      dense({1, 1, 1, 1}, DType::float32)
          .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
          .finalize());
  if (shape.has_padding) {
    add(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_QDESC,
        dense({shape.sequences, 1, 1, 1}, DType::int32).finalize());
    add(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, CUDNN_ATTR_OPERATION_SDPA_BWD_SEQ_LEN_KVDESC,
        dense({shape.sequences, 1, 1, 1}, DType::int32).finalize());
  }
  if (is_backward) {
    operation.set(CUDNN_ATTR_OPERATION_SDPA_BWD_DODDESC, rows(shape.queries));
    operation.set(CUDNN_ATTR_OPERATION_SDPA_BWD_DQDESC, rows(shape.queries));
    operation.set(CUDNN_ATTR_OPERATION_SDPA_BWD_DKDESC, rows(shape.keys));
    operation.set(CUDNN_ATTR_OPERATION_SDPA_BWD_DVDESC, rows(shape.keys));
  }
  return operation.finalize();
}

#else

Descriptor describe_attention(const AttentionShape& /*shape*/, bool /*is_backward*/) {
  fail<Refusal>("its attention needs the headers of version 9.17");
}

#endif

bool try_attention(const kernels::Attention& k, Stream stream) {
  const std::optional<AttentionShape> shape = shape_of(k.problem, {k.output});
  if (!shape) return false;
  const Tensor log_sums = by_head(k.log_sums, *shape);
  const Tensor statistics = scratch(log_sums.shape(), DType::float32, stream);
  if (!try_pass(k.problem, *shape, k.output, statistics, {}, stream)) return false;
  copy({statistics, log_sums}, stream);
  return true;
}

bool try_attention(const kernels::AttentionBackward& k, Stream stream) {
  const std::optional<AttentionShape> shape = shape_of(k.problem, {k.output, k.grad_output});
  if (!shape) return false;
  const Tensor log_sums = by_head(k.log_sums, *shape);
  const Tensor statistics = scratch(log_sums.shape(), DType::float32, stream);
  copy({log_sums, statistics}, stream);
  return try_pass(k.problem, *shape, k.output, statistics,
                  {k.grad_output, k.grad_query, k.grad_key, k.grad_value}, stream);
}

}  // namespace stretto::cuda::cudnn
