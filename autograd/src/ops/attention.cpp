#include "stretto/autograd/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "core/kernels/dropping.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Its query, key and value are [B, T, heads, D]; or with `starts`, [rows, heads, D]. The other
/// inputs are optional, and as in AttentionProblem.
struct Attention {
  static constexpr const char* name = "attention";
  enum Input : uint8_t {
    query,
    key,
    value,
    starts,
    key_lengths,
    slopes,
    random_state,
    input_count
  };
  int64_t queries;  // In the longest sequence.
  int64_t keys;
  bool causal;
  double scale;
  double dropout;

  Attributes attributes() {
    return {{"queries", queries},
            {"keys", keys},
            {"causal", causal},
            {"scale", scale},
            {"dropout", dropout}};
  }

  static void autocast(Tensors& x) {
    for (const Input i : {query, key, value}) x[i] = autocast_narrow(x[i]);
  }

  static Specs infer(const Tensors& x) {
    check_floating(name, x[query]);
    check_same_type_and_device(name, x[query], {x[key], x[value]});
    check_same_device(name, x[query], {x[starts], x[key_lengths], x[slopes]});
    return {spec_of(x[query])};
  }

  static Tensor as_head_rows(const Tensor& x) {
    return reshape(contiguous(x), {-1, x.size(-2), x.size(-1)});
  }

  kernels::AttentionProblem problem(const Tensors& x) const {
    return {.query = as_head_rows(x[query]),
            .key = as_head_rows(x[key]),
            .value = as_head_rows(x[value]),
            .sequences = x[starts].defined() ? x[starts].numel() - 1 : x[query].size(0),
            .queries = queries,
            .keys = keys,
            .starts = x[starts],
            .key_lengths = x[key_lengths].defined() ? contiguous(x[key_lengths]) : Tensor(),
            .causal = causal,
            .slopes = x[slopes].defined() ? widened_vector(x[slopes], x[query]) : Tensor(),
            .scale = scale,
            .dropout = {dropout, x[random_state]}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    Tensors dense = x;
    for (const Input i : {query, key, value}) context.keep_input(i, dense[i] = contiguous(x[i]));
    const Tensor output = context.new_result();
    const Tensor rows = as_head_rows(output);
    const Tensor log_sums =
        empty({rows.size(0), rows.size(1)}, {promote(rows.dtype(), DType::float32), rows.device()});
    launch(rows.device(), kernels::Attention{problem(dense), rows, log_sums});
    context.keep_output(0, output);
    context.keep_state(log_sums);
    return {output};
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    Tensors x(input_count);
    for (size_t i = 0; i < x.size(); ++i) x[i] = context.input(i);
    Gradients gradients(input_count);
    for (const Input i : {query, key, value}) gradients[i] = empty(x[i].shape(), options_of(x[i]));
    launch(grads[0].device(),
           kernels::AttentionBackward{problem(x), as_head_rows(context.output()),
                                      context.state<Tensor>(), as_head_rows(grads[0]),
                                      as_head_rows(gradients[query]), as_head_rows(gradients[key]),
                                      as_head_rows(gradients[value])});
    return gradients;
  }

  /// The softmax's weights, [B, heads, T, S], with zeros for a query that has no key.
  Tensor weights(const Tensor& q, const Tensor& k, const Tensor& lengths,
                 const Tensor& head_slopes) const {
    Tensor scores = matmul(transpose(q, 1, 2), permute(k, {0, 2, 3, 1})) * scale;
    const Tensor j = arange(keys, {.device = q.device()});
    const Tensor distances = unsqueeze(arange(queries, {.device = q.device()}), 1) - j;
    if (head_slopes.defined())
      scores = scores - reshape(to(head_slopes, q.dtype()), {-1, 1, 1}) * abs(distances);
    if (causal) scores = where(distances >= 0, scores, -INFINITY);
    if (!lengths.defined()) return softmax(scores, -1);
    const Tensor counts = reshape(lengths, {-1, 1, 1, 1});
    return softmax(where(j < maximum(counts, 1), scores, -INFINITY), -1) * (counts > 0);
  }

  Tensors decompose(const Tensors& x) const {
    const DType wide = promote(x[query].dtype(), DType::float32);
    const int64_t heads = x[query].size(-2);
    const int64_t rows = x[query].numel() / heads / x[query].size(-1);
    const IntegerOptions indices{.device = x[query].device()};

    // Packed sequences are padded with copies of other rows, which no real row then attends to.
    Tensor lengths = x[key_lengths];
    Tensor row_at;
    if (x[starts].defined()) {
      const Tensor firsts = slice(x[starts], 0, 0, -1);
      lengths = slice(x[starts], 0, 1, x[starts].numel()) - firsts;
      row_at = flatten(minimum(unsqueeze(firsts, 1) + arange(queries, indices), rows - 1));
    }
    const auto padded = [&](const Tensor& y) {
      return row_at.defined()
                 ? reshape(index_select(y, 0, row_at), {-1, queries, y.size(1), y.size(2)})
                 : y;
    };

    Tensor shares =
        weights(padded(to(x[query], wide)), padded(to(x[key], wide)), lengths, x[slopes]);
    if (x[random_state].defined()) {
      const TensorSpec mask =
          spec_of(shares, {rows, heads, round_up(keys, Dropping::words_per_draw)});
      const Tensor factors =
          padded(slice(dropout_factors(dropout, x[random_state], mask), 2, 0, keys));
      shares = shares * transpose(reshape(factors, {-1, queries, heads, keys}), 1, 2);
    }
    Tensor output = transpose(matmul(shares, transpose(padded(to(x[value], wide)), 1, 2)), 1, 2);
    if (row_at.defined()) {
      const Tensor is_padding = flatten(arange(queries, indices) >= unsqueeze(lengths, 1));
      output = index_select(flatten(output, 0, 1), 0,
                            slice(argsort(to(is_padding, DType::int64)), 0, 0, rows));
    }
    return {to(output, x[query].dtype())};
  }
};

void check_projections(const Tensor& query, const Tensor& key, const Tensor& value, int rank) {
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

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
              const PackedSequences* packed, const AttentionOptions& options) {
  const int64_t heads = query.size(-2);
  const Tensor& slopes = options.alibi_slopes;
  if (slopes.defined()) {
    require(slopes.shape() == Shape{heads}, "attention: {} heads do not fit slopes of shape {}",
            heads, slopes.shape());
    require(!slopes.requires_grad(), "attention: the slopes have no gradient; detach them");
  }
  const Tensor& lengths = options.key_lengths;
  if (lengths.defined()) {
    require(lengths.shape() == Shape{query.size(0)} && !is_floating(lengths.dtype()),
            "attention: key_lengths must be {} integers, not {} of shape {}", query.size(0),
            lengths.dtype(), lengths.shape());
  }
  const Attention attention{
      .queries = packed != nullptr ? packed->longest() : query.size(1),
      .keys = packed != nullptr ? packed->longest() : key.size(1),
      .causal = options.causal,
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1)))),
      .dropout = options.dropout};
  require(std::isfinite(attention.scale), "attention: the scale is {}", attention.scale);
  const int64_t draws =
      query.numel() / query.size(-1) * round_up(attention.keys, Dropping::words_per_draw);
  return apply_one(attention, {query, key, value, packed != nullptr ? packed->starts() : Tensor(),
                               lengths.defined() ? to(lengths, DType::int64) : lengths, slopes,
                               draw_dropout("attention", options.dropout, draws, query.device())});
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  check_projections(query, key, value, 4);
  return attend(query, key, value, nullptr, options);
}

PackedSequences::PackedSequences(const std::vector<int64_t>& lengths, Device device)
    : count_(std::ssize(lengths)) {
  std::vector<int64_t> starts{0};
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= INT32_MAX, "packed sequences: one has the length {}", length);
    starts.push_back(rows_ += length);
    longest_ = std::max(longest_, length);
  }
  if (count_ * longest_ == rows_) return;
  starts_ = uploaded(device, DType::int64, {std::ssize(starts)}, [starts](const Tensor& host) {
    std::ranges::copy(starts, host.mutable_data<int64_t>());
  });
}

PackedSequences::PackedSequences(Tensor lengths, int64_t width)
    : count_(lengths.numel()),
      rows_(count_ * width),
      longest_(width),
      lengths_(std::move(lengths)) {}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const PackedSequences& sequences, const AttentionOptions& options) {
  check_projections(query, key, value, 3);
  require(query.size(0) == sequences.rows(),
          "attention: the sequences have {} rows in all, and the query {}", sequences.rows(),
          query.size(0));
  require(!options.key_lengths.defined(),
          "attention: packed sequences have their own lengths, and so take no key_lengths");
  if (sequences.starts().defined()) return attend(query, key, value, &sequences, options);

  AttentionOptions padded = options;
  padded.key_lengths = sequences.lengths();
  const Shape batch{sequences.count(), sequences.longest(), query.size(1), query.size(2)};
  return reshape(
      attend(reshape(query, batch), reshape(key, batch), reshape(value, batch), nullptr, padded),
      query.shape());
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
