#include "stretto/autograd/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "checks.h"
#include "core/check.h"
#include "core/kernels/dropping.h"
#include "stretto/autograd/conversion.h"
#include "stretto/autograd/shaping.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// The query, the key and the value, in the type that autocast gives them.
struct Projections {
  Projections(const Tensor& q, const Tensor& k, const Tensor& v, int rank)
      : query(autocast_narrow(q)), key(autocast_narrow(k)), value(autocast_narrow(v)) {
    check_floating("attention", query);
    check_same_type_and_device("attention", query, {key, value});
    require(query.dim() == rank && key.dim() == rank && key.shape() == value.shape() &&
                query.size(0) == key.size(0) && query.size(-2) == key.size(-2) &&
                query.size(-1) == key.size(-1),
            "attention: needs [{}, heads, D], not a query {}, a key {} and a value {}",
            rank == 4 ? "B, T" : "rows", query.shape(), key.shape(), value.shape());
    require(query.numel() > 0 && key.numel() > 0, "attention: the query {} or the key {} is empty",
            query.shape(), key.shape());
    require(query.size(-1) <= kernels::largest_attention_head,
            "attention: a head has {} channels, and the limit is {}", query.size(-1),
            kernels::largest_attention_head);
  }

  Tensor query;
  Tensor key;
  Tensor value;
};

Tensor as_head_rows(const Tensor& x) {
  return reshape(contiguous(x.detach()), {-1, x.size(-2), x.size(-1)});
}

Tensor checked_slopes(const Tensor& slopes, const Tensor& query) {
  if (!slopes.defined()) return {};
  check_same_device("attention", query, {slopes});
  require(slopes.shape() == Shape{query.size(-2)},
          "attention: {} heads do not fit slopes of shape {}", query.size(-2), slopes.shape());
  require(!slopes.requires_grad(), "attention: the slopes have no gradient; detach them");
  return widened_vector(slopes, query);
}

/// `problem` says where the sequences are.
Tensor attend(const Projections& x, kernels::AttentionProblem problem,
              const AttentionOptions& options) {
  const Device device = x.query.device();
  problem.query = as_head_rows(x.query);
  problem.key = as_head_rows(x.key);
  problem.value = as_head_rows(x.value);
  problem.causal = options.causal;
  problem.slopes = checked_slopes(options.alibi_slopes, x.query);
  problem.scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(x.query.size(-1))));
  require(std::isfinite(problem.scale), "attention: the scale is {}", problem.scale);
  const Shape lines{problem.query.size(0), problem.query.size(1)};
  problem.dropout =
      draw_dropout("attention", options.dropout,
                   lines.numel() * round_up(problem.keys, Dropping::words_per_draw), device);
  const Tensor output = empty_like(problem.query);
  const Tensor log_sums = empty(lines, {promote(output.dtype(), DType::float32), device});
  launch(device, kernels::Attention{problem, output, log_sums});

  std::vector<SavedTensor> saved;
  for (const Tensor& part :
       {problem.query, problem.key, problem.value, problem.key_lengths, problem.slopes, output}) {
    saved.emplace_back(part);
  }
  const auto backward = [=, key_shape = x.key.shape()](const Tensor& grad, const BackwardContext&) {
    for (const SavedTensor& part : saved) part.get();  // Throws if it has changed.
    const kernels::AttentionBackward k{problem,
                                       output,
                                       log_sums,
                                       as_head_rows(grad),
                                       empty_like(problem.query),
                                       empty_like(problem.key),
                                       empty_like(problem.value)};
    launch(device, k);
    return Gradients{reshape(k.grad_query, grad.shape()), reshape(k.grad_key, key_shape),
                     reshape(k.grad_value, key_shape)};
  };
  return record("attention", {x.query, x.key, x.value}, reshape(output, x.query.shape()), backward);
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  const Projections x(query, key, value, 4);
  kernels::AttentionProblem problem{
      .sequences = query.size(0), .queries = query.size(1), .keys = key.size(1)};
  if (const Tensor& lengths = options.key_lengths; lengths.defined()) {
    check_same_device("attention", query, {lengths});
    require(lengths.shape() == Shape{query.size(0)} && !is_floating(lengths.dtype()),
            "attention: key_lengths must be {} integers, not {} of shape {}", query.size(0),
            lengths.dtype(), lengths.shape());
    problem.key_lengths = contiguous(to(lengths, DType::int64));
  }
  return attend(x, problem, options);
}

PackedSequences::PackedSequences(const std::vector<int64_t>& lengths, Device device) {
  std::vector<int64_t> starts{0};
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= INT32_MAX, "packed sequences: one has the length {}", length);
    starts.push_back(rows_ += length);
    longest_ = std::max(longest_, length);
  }
  starts_ = uploaded(device, DType::int64, {std::ssize(starts)}, [starts](const Tensor& host) {
    std::ranges::copy(starts, host.mutable_data<int64_t>());
  });
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const PackedSequences& sequences, const AttentionOptions& options) {
  const Projections x(query, key, value, 3);
  check_same_device("attention", query, {sequences.starts()});
  require(query.size(0) == sequences.rows(),
          "attention: the sequences have {} rows in all, and the query {}", sequences.rows(),
          query.size(0));
  require(!options.key_lengths.defined(),
          "attention: packed sequences have no padding, and so take no key_lengths");
  const bool are_alike = sequences.count() * sequences.longest() == sequences.rows();
  return attend(x,
                {.sequences = sequences.count(),
                 .queries = sequences.longest(),
                 .keys = sequences.longest(),
                 .starts = are_alike ? Tensor() : sequences.starts()},
                options);
}

Tensor alibi_slopes(int64_t heads) {
  require(heads > 0, "alibi_slopes: the number of heads must be positive, not {}", heads);
  // Heads beyond a power of two take the slopes halfway between those of the others.
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<float> slopes;
  slopes.reserve(heads);
  for (int64_t head = 0; head < heads; ++head) {
    const int64_t halves = head < whole ? 2 * head + 2 : 2 * (head - whole) + 1;
    slopes.push_back(static_cast<float>(
        std::exp2(-4 * static_cast<double>(halves) / static_cast<double>(whole))));
  }
  return tensor(slopes);
}

}  // namespace stretto
