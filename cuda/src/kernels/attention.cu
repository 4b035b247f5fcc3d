#include <functional>

#include "allocator.h"
#include "core/kernels/attention_layout.h"
#include "cudnn/attention.h"
#include "families.h"
#include "kernels/numbers.cuh"
#include "kernels/teams.cuh"

// The reference for cuDNN's attention, and the last resort where that has no plan.
//
// A block takes some rows of one head of one sequence, and keeps each in the registers of a team.
// The rows of the other side pass through shared memory, a tile at a time. No two threads write one
// element, so the results are the same every time.
namespace stretto::cuda {
namespace {

using namespace kernels;

/// The channels of a row that one thread holds. The backward pass has four such.
template <class W>
inline constexpr int share = 64 / sizeof(W);

template <class W>
using Share = Pack<W, share<W>>;

constexpr int tile_elements = 2048;
constexpr int keys_per_step = Dropping::words_per_draw;

/// The calling thread's place in the work.
struct Place {
  AttentionSpan span;
  int64_t sequence;
  int64_t head;       // For a block of keys, the first of those that share them.
  int64_t first_row;  // Of its block, within the sequence.
  int64_t row;        // Its own, which may be past the end.
};

template <class T>
struct Attending {
  using W = Wide<T>;

  Attending(const AttentionProblem& problem, bool is_of_keys)
      : layout(problem),
        dropping(problem.dropout),
        bias(problem.bias),
        teams(Teams::along(ceil_div(layout.depth, share<W>) * 4)),
        blocks_per_head(static_cast<int32_t>(
            ceil_div(is_of_keys ? problem.keys : problem.queries, teams.count()))),
        heads_per_block(static_cast<int32_t>(is_of_keys ? layout.group : 1)),
        scale(problem.scale),
        query(in<T>(problem.query)),
        key(in<T>(problem.key)),
        value(in<T>(problem.value)),
        slopes(in<W>(problem.slopes)) {}

  int64_t blocks(int64_t sequences) const {
    return sequences * layout.heads / heads_per_block * blocks_per_head;
  }

  __device__ Place place() const {
    const int64_t item = int64_t{blockIdx.x} / blocks_per_head * heads_per_block;
    const int64_t first_row = int64_t{blockIdx.x} % blocks_per_head * teams.count();
    return {layout.span(item / layout.heads), item / layout.heads, item % layout.heads, first_row,
            first_row + teams.team()};
  }

  __device__ int tile_width() const { return teams.size() * share<W>; }
  __device__ int tile_rows() const { return tile_elements / tile_width(); }

  /// A team's threads take turns with four channels each, so that they meet in no bank.
  __device__ int channel(int i) const {
    return (i / 4 * teams.size() + teams.member()) * 4 + i % 4;
  }

  /// Zeros, if the row is not `there`.
  __device__ Share<W> read(const T* tensor, int64_t at, bool there) const {
    return make_pack<share<W>>([&](int i) -> W {
      return there && channel(i) < layout.depth ? convert<W>(tensor[at + channel(i)]) : 0;
    });
  }

  __device__ void write(const Share<W>& values, W factor, T* row) const {
#pragma unroll
    for (int i = 0; i < share<W>; ++i) {
      if (channel(i) < layout.depth) row[channel(i)] = convert<T>(values[i] * factor);
    }
  }

  /// Fills a tile from each of two tensors' rows, with zeros past `count`. The whole block calls
  /// it.
  __device__ void stage(const T* first, int64_t first_stride, const T* second,
                        int64_t second_stride, int64_t count, W* tiles) const {
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < tile_elements; i += block_size) {
      const int row = i / tile_width();
      const int column = i % tile_width();
      const bool there = row < count && column < layout.depth;
      tiles[i] = there ? convert<W>(first[row * first_stride + column]) : 0;
      tiles[tile_elements + i] = there ? convert<W>(second[row * second_stride + column]) : 0;
    }
    __syncthreads();
  }

  /// With a row of a tile. The whole block calls it.
  __device__ W dot(const Share<W>& own, const W* tile, int row) const {
    W total = 0;
#pragma unroll
    for (int i = 0; i < share<W>; ++i) total += own[i] * tile[row * tile_width() + channel(i)];
    return teams.merge_in_warp(total, std::plus<>());
  }

  __device__ void add_scaled(Share<W>& total, W factor, const W* tile, int row) const {
#pragma unroll
    for (int i = 0; i < share<W>; ++i) total[i] += factor * tile[row * tile_width() + channel(i)];
  }

  /// Minus infinity for a key that is left out.
  __device__ W score(const Place& at, W product, int64_t i, int64_t j) const {
    if (j >= layout.keys_seen(at.span, i)) return -std::numeric_limits<W>::infinity();
    const W slope = slopes != nullptr ? slopes[at.head] : 0;
    const W added = bias.data != nullptr && i < at.span.queries
                        ? bias.of(at.sequence, at.head)[i * layout.keys + j]
                        : 0;
    return product * static_cast<W>(scale) -
           slope * static_cast<W>(std::abs(layout.offset + i - j)) + added;
  }

  /// Calls `visit(j, row of the tiles)` for every `step` of the keys that the block's queries see.
  template <class Visit>
  __device__ void for_each_key(const Place& at, int step, W* tiles, const Visit& visit) const {
    const int64_t keys = layout.keys_seen(at.span, at.first_row + teams.count() - 1);
    for (int64_t first = 0; first < keys; first += tile_rows()) {
      const int64_t start = layout.key_at(at.span.first_key + first, at.head);
      stage(key + start, layout.key_stride, value + start, layout.key_stride, keys - first, tiles);
      for (int row = 0; row < tile_rows() && first + row < keys; row += step)
        visit(first + row, row);
    }
  }

  AttentionLayout layout;
  Dropping dropping;
  AttentionBias<W> bias;
  Teams teams;
  int32_t blocks_per_head;
  int32_t heads_per_block;
  double scale;
  const T* query;
  const T* key;
  const T* value;
  const W* slopes;
};

template <class T>
STRETTO_KERNEL void attention_kernel(const __grid_constant__ Attending<T> k, T* output,
                                     Wide<T>* log_sums) {
  using W = Wide<T>;
  W* tiles = shared_array<W, 2 * tile_elements>();
  const Place at = k.place();
  if (at.first_row >= at.span.queries) return;
  const bool has_row = at.row < at.span.queries;
  const int64_t line = k.layout.line(at.span.first_query + at.row, at.head);
  const Share<W> query =
      k.read(k.query, k.layout.query_at(at.span.first_query + at.row, at.head), has_row);

  // Both sums are kept relative to the highest score so far.
  Share<W> total{};
  W sum = 0;
  W highest = std::numeric_limits<W>::lowest();
  k.for_each_key(at, keys_per_step, tiles, [&](int64_t j, int row) {
    const auto scores = make_pack<keys_per_step>(
        [&](int n) { return k.score(at, k.dot(query, tiles, row + n), at.row, j + n); });
    const W before = highest;
#pragma unroll
    for (int n = 0; n < keys_per_step; ++n) highest = scores[n] > highest ? scores[n] : highest;
    const W shrink = std::exp(before - highest);
    sum *= shrink;
    total = make_pack<share<W>>([&](int i) { return total[i] * shrink; });
    const Dropping::Words words =
        k.dropping ? k.dropping.draw((k.layout.mask_start(line) + j) / keys_per_step)
                   : Dropping::Words{};
#pragma unroll
    for (int n = 0; n < keys_per_step; ++n) {
      const W odds = std::exp(scores[n] - highest);
      sum += odds;
      k.add_scaled(total, odds * k.dropping.template factor_from<W>(words[n]),
                   tiles + tile_elements, row + n);
    }
  });

  if (!has_row) return;
  const bool has_keys = sum != 0;
  k.write(total, has_keys ? 1 / sum : 0, output + line * k.layout.depth);
  if (k.teams.member() == 0) log_sums[line] = has_keys ? highest + std::log(sum) : 0;
}

template <class T>
struct AttentionGradients {
  const T* output;
  const Wide<T>* log_sums;
  const T* grad_output;
  Wide<T>* mean_grads;  // For each line, of its weights' gradients. The first kernel writes them.
  T* grad_query;
  T* grad_key;
  T* grad_value;
};

template <class T>
STRETTO_KERNEL void query_gradient_kernel(const __grid_constant__ Attending<T> k,
                                          AttentionGradients<T> g) {
  using W = Wide<T>;
  W* tiles = shared_array<W, 2 * tile_elements>();
  const Place at = k.place();
  if (at.first_row >= at.span.queries) return;
  const bool has_row = at.row < at.span.queries;
  const int64_t line = k.layout.line(at.span.first_query + at.row, at.head);
  const Share<W> grad = k.read(g.grad_output, line * k.layout.depth, has_row);
  const Share<W> output = k.read(g.output, line * k.layout.depth, has_row);
  W mean_grad = 0;
#pragma unroll
  for (int i = 0; i < share<W>; ++i) mean_grad += grad[i] * output[i];
  mean_grad = k.teams.merge_in_warp(mean_grad, std::plus<>());
  const Share<W> query =
      k.read(k.query, k.layout.query_at(at.span.first_query + at.row, at.head), has_row);
  const W log_sum = has_row ? g.log_sums[line] : 0;

  Share<W> total{};
  k.for_each_key(at, 1, tiles, [&](int64_t j, int row) {
    const W weight = std::exp(k.score(at, k.dot(query, tiles, row), at.row, j) - log_sum);
    const W grad_weight = k.dot(grad, tiles + tile_elements, row) *
                          k.dropping.template factor<W>(k.layout.mask_start(line) + j);
    k.add_scaled(total, weight * (grad_weight - mean_grad), tiles, row);
  });

  if (!has_row) return;
  k.write(total, static_cast<W>(k.scale),
          g.grad_query + k.layout.query_at(at.span.first_query + at.row, at.head));
  if (k.teams.member() == 0) g.mean_grads[line] = mean_grad;
}

template <class T>
STRETTO_KERNEL void key_gradient_kernel(const __grid_constant__ Attending<T> k,
                                        AttentionGradients<T> g) {
  using W = Wide<T>;
  W* tiles = shared_array<W, 2 * tile_elements>();
  Place at = k.place();
  if (at.first_row >= at.span.keys) return;
  const int64_t key_at = k.layout.key_at(at.span.first_key + at.row, at.head);
  const Share<W> key = k.read(k.key, key_at, at.row < at.span.real_keys);
  const Share<W> value = k.read(k.value, key_at, at.row < at.span.real_keys);

  Share<W> grad_key{};
  Share<W> grad_value{};
  const int64_t begin = std::max<int64_t>(at.first_row + 1 - k.layout.reach, 0);
  const int64_t end = at.first_row < at.span.real_keys ? at.span.queries : 0;
  for (int member = 0; member < k.heads_per_block; ++member, ++at.head) {
    for (int64_t first = begin; first < end; first += k.tile_rows()) {
      int64_t line = k.layout.line(at.span.first_query + first, at.head);
      k.stage(k.query + k.layout.query_at(at.span.first_query + first, at.head),
              k.layout.query_stride, g.grad_output + line * k.layout.depth,
              k.layout.heads * k.layout.depth, end - first, tiles);
      for (int row = 0; row < k.tile_rows() && first + row < end; ++row, line += k.layout.heads) {
        const W weight =
            std::exp(k.score(at, k.dot(key, tiles, row), first + row, at.row) - g.log_sums[line]);
        const W kept = k.dropping.template factor<W>(k.layout.mask_start(line) + at.row);
        const W grad_weight = k.dot(value, tiles + tile_elements, row) * kept;
        k.add_scaled(grad_value, weight * kept, tiles + tile_elements, row);
        k.add_scaled(grad_key, weight * (grad_weight - g.mean_grads[line]), tiles, row);
      }
    }
  }

  if (at.row >= at.span.keys) return;
  k.write(grad_key, static_cast<W>(k.scale), g.grad_key + key_at);
  k.write(grad_value, 1, g.grad_value + key_at);
}

void attention(const Attention& k, Stream stream) {
  cudnn::warn_of_slow_attention(k);
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const Attending<T> queries(k.problem, false);
    launch(k, attention_kernel<T>, queries.blocks(k.problem.sequences), stream, queries,
           out<T>(k.output), out<Wide<T>>(k.log_sums));
  });
}

void attention_backward(const AttentionBackward& k, Stream stream) {
  const AttentionProblem& problem = k.problem;
  const Tensor mean_grads = scratch(k.log_sums.shape(), k.log_sums.dtype(), stream);
  with_float_type(k.output.dtype(), [&]<class T>(T) {
    const AttentionGradients<T> gradients{in<T>(k.output),      in<Wide<T>>(k.log_sums),
                                          in<T>(k.grad_output), out<Wide<T>>(mean_grads),
                                          out<T>(k.grad_query), out<T>(k.grad_key),
                                          out<T>(k.grad_value)};
    const Attending<T> queries(problem, false);
    const Attending<T> keys(problem, true);
    launch(k, query_gradient_kernel<T>, queries.blocks(problem.sequences), stream, queries,
           gradients);
    launch({AttentionBackward::name, {problem.query, problem.key, problem.value, k.grad_output}},
           key_gradient_kernel<T>, keys.blocks(problem.sequences), stream, keys, gradients);
  });
}

}  // namespace

void add_attention(Table& table) {
  add(table, attention);
  add(table, attention_backward, "cuda",
      [](const AttentionBackward& k) { return !k.private_state.has_value(); });
  cudnn::add_attention(table);
}

}  // namespace stretto::cuda
