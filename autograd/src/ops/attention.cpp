#include "stretto/autograd/attention.h"

#include <algorithm>
#include <any>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "core/kernels/dropping.h"
#include "core/memory/views.h"
#include "ops/common.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernels/attention.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

/// Its query, key and value are [B, T, heads, D]; or with `starts`, [rows, heads, D]. If the last
/// two are undefined, the query has all three, along a dimension before the heads. The other inputs
/// are optional, and as in AttentionProblem.
struct Attention {
  static constexpr const char* name = "attention";
  enum Input : uint8_t {
    query,
    key,
    value,
    starts,
    key_lengths,
    slopes,
    bias,
    random_state,
    input_count
  };
  int64_t queries;  // In the longest sequence.
  int64_t keys;
  bool causal;
  int64_t query_offset;
  double scale;
  double dropout;

  struct State {
    Tensor log_sums;
    std::any of_kernel{};
  };

  Attributes attributes() {
    return {{"queries", queries},           {"keys", keys},   {"causal", causal},
            {"query_offset", query_offset}, {"scale", scale}, {"dropout", dropout}};
  }

  static void autocast(Tensors& x) {
    for (const Input i : {query, key, value}) x[i] = autocast_narrow(x[i]);
  }

  static Specs infer(const Tensors& x) {
    check_floating(name, x[query]);
    check_same_type_and_device(name, x[query], {x[key], x[value]});
    check_same_device(name, x[query], {x[starts], x[key_lengths], x[slopes], x[bias]});
    Shape shape = x[query].shape();
    if (!x[key].defined()) shape.erase(shape.size() - 3);
    return {spec_of(x[query], shape)};
  }

  static Tensor as_head_rows(const Tensor& x) {
    return reshape(contiguous(x), {-1, x.size(-2), x.size(-1)});
  }

  /// The query, the key and the value as rows; or their gradients.
  static std::array<Tensor, 3> projections(const Tensors& x) {
    if (x[key].defined())
      return {as_head_rows(x[query]), as_head_rows(x[key]), as_head_rows(x[value])};
    const Tensor joined = reshape(x[query], {-1, 3, x[query].size(-2), x[query].size(-1)});
    return {views::select(joined, 1, 0), views::select(joined, 1, 1), views::select(joined, 1, 2)};
  }

  kernels::AttentionProblem problem(const Tensors& x) const {
    const auto [q, k, v] = projections(x);
    const auto widened = [&](const Tensor& y) {
      return y.defined() ? widened_vector(y, x[query]) : y;
    };
    return {.query = q,
            .key = k,
            .value = v,
            .sequences = x[starts].defined() ? x[starts].numel() - 1 : x[query].size(0),
            .queries = queries,
            .keys = keys,
            .starts = x[starts],
            .key_lengths = x[key_lengths].defined() ? contiguous(x[key_lengths]) : Tensor(),
            .causal = causal,
            .query_offset = query_offset,
            .slopes = widened(x[slopes]),
            .bias = widened(x[bias]),
            .scale = scale,
            .dropout = {dropout, x[random_state]}};
  }

  Tensors forward(const Tensors& x, const ForwardContext& context) const {
    Tensors dense = x;
    for (size_t i = 0; i < x.size(); ++i) {
      if (i <= value && x[i].defined()) dense[i] = contiguous(x[i]);
      context.keep_input(i, dense[i]);
    }
    const Tensor output = context.new_result();
    const Tensor rows = as_head_rows(output);
    State state{empty({rows.size(0), rows.size(1)},
                      {promote(rows.dtype(), DType::float32), rows.device()})};
    kernels::Attention kernel{
        problem(dense), rows, state.log_sums,
        context.needs_grad(query) || context.needs_grad(key) || context.needs_grad(value)};
    const kernels::AttentionProblem& p = kernel.problem;
    // The decomposition, which gives the bias's gradient, has only our own mask for dropout.
    const bool needs_own_results = (context.needs_grad(bias) && dropout > 0) ||
                                   backend_for(rows.device())
                                       .kernels()
                                       .goes_to_custom(kernels::AttentionBackward{
                                           p, rows, state.log_sums, rows, p.query, p.key, p.value});
    if (!needs_own_results) kernel.private_state = &state.of_kernel;
    launch(rows.device(), kernel);
    context.keep_output(0, output);
    context.keep_state(std::move(state));
    return {output};
  }

  Gradients gradient(const Tensors& grads, const GradientContext& context) const {
    require(dropout == 0 || !context.state<State>().of_kernel.has_value(),
            "with dropout on tensor cores it has no second derivative; leave out the dropout, or "
            "use float32");
    return differentiate_decomposition(*this, grads, context);
  }

  Gradients fused_gradient(const Tensors& grads, const GradientContext& context) const {
    if (context.needs[bias]) return gradient(grads, context);
    Tensors x(input_count);
    Gradients gradients(input_count);
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = context.input(i);
      if (i <= value && x[i].defined()) gradients[i] = empty(x[i].shape(), options_of(x[i]));
    }
    const auto [grad_query, grad_key, grad_value] = projections(gradients);
    const State& state = context.state<State>();
    launch(grads[0].device(),
           kernels::AttentionBackward{problem(x), as_head_rows(context.output()), state.log_sums,
                                      as_head_rows(grads[0]), grad_query, grad_key, grad_value,
                                      state.of_kernel});
    return gradients;
  }

  /// The softmax's weights, [B, heads, T, S], with zeros for a query that has no key.
  Tensor weights(const Tensor& q, const Tensor& k, const Tensor& lengths, const Tensors& x) const {
    Tensor scores = matmul(transpose(q, 1, 2), permute(k, {0, 2, 3, 1})) * scale;
    const Tensor j = arange(keys, {.device = q.device()});
    const Tensor distances =
        unsqueeze(arange(queries, {.device = q.device()}), 1) + query_offset - j;
    if (x[slopes].defined())
      scores = scores - reshape(to(x[slopes], q.dtype()), {-1, 1, 1}) * abs(distances);
    if (x[bias].defined()) scores = scores + to(x[bias], q.dtype());
    if (causal) scores = where(distances >= 0, scores, -INFINITY);
    if (lengths.defined()) scores = where(j < reshape(lengths, {-1, 1, 1, 1}), scores, -INFINITY);
    const Tensor has_key = unsqueeze(any(scores != -INFINITY, -1), -1);
    return softmax(where(has_key, scores, 0), -1) * has_key;
  }

  Tensors decompose(const Tensors& x) const {
    const DType wide = promote(x[query].dtype(), DType::float32);
    const int64_t heads = x[query].size(-2);
    const int64_t rows = infer(x)[0].shape.numel() / heads / x[query].size(-1);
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
    const auto for_each_head = [&](Input i) {
      const Tensor y = padded(to(x[key].defined() ? x[i] : select(x[query], -3, i), wide));
      return flatten(expand(unsqueeze(y, 3), {-1, -1, -1, heads / y.size(2), -1}), 2, 3);
    };

    Tensor shares = weights(for_each_head(query), for_each_head(key), lengths, x);
    if (x[random_state].defined()) {
      const TensorSpec mask =
          spec_of(shares, {rows, heads, round_up(keys, Dropping::words_per_draw)});
      const Tensor factors =
          padded(slice(dropout_factors(dropout, x[random_state], mask), 2, 0, keys));
      shares = shares * transpose(reshape(factors, {-1, queries, heads, keys}), 1, 2);
    }
    Tensor output = transpose(matmul(shares, transpose(for_each_head(value), 1, 2)), 1, 2);
    if (row_at.defined()) {
      const Tensor is_padding = flatten(arange(queries, indices) >= unsqueeze(lengths, 1));
      output = index_select(flatten(output, 0, 1), 0,
                            slice(argsort(to(is_padding, DType::int64)), 0, 0, rows));
    }
    return {to(output, x[query].dtype())};
  }
};

void check_heads(const Tensor& query, const Tensor& key) {
  require(query.numel() > 0 && key.numel() > 0, "attention: the query {} or the key {} is empty",
          query.shape(), key.shape());
  require(query.size(-2) % key.size(-2) == 0,
          "attention: the key's {} heads do not divide the query's {}", key.size(-2),
          query.size(-2));
  require(query.size(-1) <= kernels::largest_attention_head,
          "attention: a head has {} channels, and the limit is {}", query.size(-1),
          kernels::largest_attention_head);
}

void check_projections(const Tensor& query, const Tensor& key, const Tensor& value, int rank) {
  require(query.dim() == rank && key.dim() == rank && key.shape() == value.shape() &&
              query.size(0) == key.size(0) && query.size(-1) == key.size(-1),
          "attention: needs [{}, heads, D], not a query {}, a key {} and a value {}",
          rank == 4 ? "B, T" : "rows", query.shape(), key.shape(), value.shape());
  check_heads(query, key);
}

/// As [B or 1, heads or 1, T, S].
Tensor fitted_bias(Tensor bias, const Shape& scores) {
  if (!bias.defined()) return bias;
  check_floating("attention", bias);
  bool fits = bias.dim() <= scores.size();
  for (int back = 1; fits && back <= bias.dim(); ++back)
    fits = bias.size(-back) == 1 || bias.size(-back) == scores[scores.size() - back];
  require(fits, "attention: a bias of shape {} does not broadcast to scores of shape {}",
          bias.shape(), scores);
  while (bias.dim() < scores.size()) bias = unsqueeze(bias, 0);
  return expand(bias, {-1, -1, scores[2], scores[3]});
}

/// With `key` and `value` undefined, `query` has all three.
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
  require(options.query_offset >= 0 && options.query_offset <= INT32_MAX,
          "attention: the query_offset must be from 0 to {}, not {}", INT32_MAX,
          options.query_offset);
  const Attention attention{
      .queries = packed != nullptr ? packed->longest() : query.size(1),
      .keys = packed != nullptr ? packed->longest() : (key.defined() ? key : query).size(1),
      .causal = options.causal,
      .query_offset = options.query_offset,
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1)))),
      .dropout = options.dropout};
  require(std::isfinite(attention.scale), "attention: the scale is {}", attention.scale);
  const Shape scores{packed != nullptr ? packed->count() : query.size(0), heads, attention.queries,
                     attention.keys};
  const int64_t lines = query.numel() / query.size(-1) / (key.defined() ? 1 : 3);
  return apply_one(
      attention,
      {query, key, value, packed != nullptr ? packed->starts() : Tensor(),
       lengths.defined() ? to(lengths, DType::int64) : lengths, slopes,
       fitted_bias(options.bias, scores),
       draw_dropout("attention", options.dropout,
                    lines * round_up(attention.keys, Dropping::words_per_draw), query.device())});
}

Tensor attend_within(const PackedSequences& sequences, const Tensor& query, const Tensor& key,
                     const Tensor& value, const AttentionOptions& options) {
  require(query.size(0) == sequences.rows(),
          "attention: the sequences have {} rows in all, and the query {}", sequences.rows(),
          query.size(0));
  require(!options.key_lengths.defined(),
          "attention: packed sequences have their own lengths, and so take no key_lengths");
  if (sequences.starts().defined()) return attend(query, key, value, &sequences, options);

  AttentionOptions padded = options;
  padded.key_lengths = sequences.lengths();
  const auto by_sequence = [&](const Tensor& rows) {
    if (!rows.defined()) return rows;
    Shape shape{sequences.count(), sequences.longest()};
    for (int dim = 1; dim < rows.dim(); ++dim) shape.push_back(rows.size(dim));
    return reshape(rows, shape);
  };
  return flatten(attend(by_sequence(query), by_sequence(key), by_sequence(value), nullptr, padded),
                 0, 1);
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  if (query.dim() == 4 && key.dim() == 4 && (query.numel() == 0 || key.numel() == 0)) {
    // Zeros, through which every input gets a gradient of zeros.
    const Tensor others =
        sum(key) + sum(value) + (options.bias.defined() ? sum(options.bias) : sum(key));
    return where(zeros({}, {DType::boolean, query.device()}), autocast_narrow(query) + others, 0);
  }
  check_projections(query, key, value, 4);
  return attend(query, key, value, nullptr, options);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const PackedSequences& sequences, const AttentionOptions& options) {
  check_projections(query, key, value, 3);
  return attend_within(sequences, query, key, value, options);
}

Tensor attention(const Tensor& joined, const PackedSequences& sequences,
                 const AttentionOptions& options) {
  require(joined.dim() == 4 && joined.size(1) == 3,
          "attention: needs [rows, 3, heads, D], not shape {}", joined.shape());
  check_heads(joined, joined);
  if (has_custom_kernel(joined.device(), kernels::Attention::name))
    return attend_within(sequences, select(joined, 1, 0), select(joined, 1, 1),
                         select(joined, 1, 2), options);
  return attend_within(sequences, joined, {}, {}, options);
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

PackedSequences::PackedSequences(Tensor starts, int64_t rows, int64_t longest)
    : count_(starts.numel() - 1), rows_(rows), longest_(longest), starts_(std::move(starts)) {
  require(starts_.dim() == 1 && count_ > 0 && starts_.dtype() == DType::int64 &&
              starts_.is_contiguous(),
          "packed sequences: the starts must be contiguous int64 [count + 1], not {} of shape {}",
          starts_.dtype(), starts_.shape());
  require(longest > 0 && rows <= count_ * longest,
          "packed sequences: {} of at most {} rows cannot have {} in all", count_, longest, rows);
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
