#include "stretto/core/kernels/fused.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/kernels/formulas.h"
#include "core/memory/strided_loop.h"
#include "families.h"
#include "simd/conversion.h"
#include "simd/elementwise.h"
#include "simd/read_ahead.h"
#include "simd/reduction.h"
#include "simd/scratch.h"
#include "simd/streaming.h"
#include "threads.h"

// An interpreter that takes a tile of whole rows through all the steps before the next. Each step
// is one call of the loop that the separate kernel has, on values that stay in the first cache.
namespace stretto::cpu::simd {
namespace {

using kernels::FusedElementwise;
using kernels::FusedStep;
using StepKind = FusedStep::Kind;

constexpr int64_t usual_tile_length = 1024;
constexpr size_t most_read_ahead = 4;

/// How many different elements a value has in a tile.
enum class Extent : uint8_t { one, rows, all };

/// A step, with all that is the same for every tile.
struct PreparedStep : FusedStep {
  Extent extent = Extent::one;
  RunLoop<float, float> unary = nullptr;
  RunLoop<float, float, float> binary = nullptr;
  float* destination = nullptr;  ///< The output, if the result is computed right there.
  int64_t first_total = 0;       ///< Of a sum, among a thread's totals.
};

struct FusedInput {
  const void* data;
  DType dtype;
  StridedLoop<1> walk;  ///< Over the elements, or over the rows if that is its extent.
};

struct FusedOutput {
  void* data;
  DType dtype;
  int64_t numel;
  bool streams;
};

class FusedProgram {
 public:
  explicit FusedProgram(const FusedElementwise& k)
      : row_length(k.row_length),
        rows(k.shape.numel() / row_length),
        rows_per_tile(std::max<int64_t>(usual_tile_length / row_length, 1)) {
    for (const Tensor& y : k.outputs) {
      const bool is_in_place = std::ranges::count(k.inputs, y.storage(), &Tensor::storage) > 0;
      outputs.push_back(
          {y.mutable_raw_data(), y.dtype(), y.numel(), is_streamed(y) && !is_in_place});
    }
    std::vector<Extent> input_extents;
    input_extents.reserve(k.inputs.size());
    for (const Tensor& x : k.inputs) input_extents.push_back(add_input(x));
    steps.reserve(k.steps.size());
    for (const FusedStep& step : k.steps) add_step(step, input_extents);
  }

  int64_t row_length;
  int64_t rows;
  int64_t rows_per_tile;
  std::vector<FusedInput> inputs;
  std::vector<const float*> large_inputs;  ///< Contiguous, and likely not in a near cache.
  std::vector<FusedOutput> outputs;
  std::vector<PreparedStep> steps;
  int64_t slots = 0;
  int64_t totals = 0;
  int64_t cost = 0;  ///< Of one element.

 private:
  Extent add_input(const Tensor& x) {
    Shape shape = x.shape();
    bool varies_in_row = row_length == 1;
    for (int64_t length = 1, dim = x.dim() - 1; length < row_length; --dim) {
      const auto at = static_cast<int>(dim);
      varies_in_row = varies_in_row || (shape[at] > 1 && x.stride(at) != 0);
      length *= std::exchange(shape[at], 1);
    }
    const StridedLoop<1> walk(varies_in_row ? x.shape() : shape, x.strides());
    inputs.push_back({x.raw_data(), x.dtype(), walk});
    constexpr int64_t large = 1 << 18;
    if (x.dtype() == DType::float32 && x.numel() >= large && x.is_contiguous())
      large_inputs.push_back(x.data<float>());
    if (walk.rank() == 1 && walk.steps()[0] == 0) return Extent::one;
    return varies_in_row ? Extent::all : Extent::rows;
  }

  void add_step(const FusedStep& given, const std::vector<Extent>& input_extents) {
    PreparedStep step{given};
    for (int i = 0; i < step.operand_count(); ++i)
      step.extent = std::max(step.extent, steps[step.operands[i]].extent);
    const auto take = [&](auto op, auto& loop) {
      loop = loop_for(op);
      cost += formulas::is_costly(formulas::domain_of(op)) ? 3 : 0;
    };
    switch (step.kind) {
      case StepKind::load: step.extent = input_extents[step.op]; break;
      case StepKind::unary: take(kernels::UnaryOp{step.op}, step.unary); break;
      case StepKind::binary: take(kernels::BinaryOp{step.op}, step.binary); break;
      case StepKind::compare: step.binary = loop_for(kernels::CompareOp{step.op}); break;
      case StepKind::reduce: step.extent = Extent::rows; break;
      case StepKind::store: store_directly(steps[step.operands[0]], outputs[step.op]); break;
      case StepKind::sum:
        step.first_total = std::exchange(totals, totals + outputs[step.op].numel);
        break;
      default: break;
    }
    cost += step.operand_count() > 0 && step.has_result() ? 1 : 0;
    slots = std::max<int64_t>(slots, step.slot + 1);
    steps.push_back(step);
  }

  static void store_directly(PreparedStep& source, const FusedOutput& output) {
    if (source.operand_count() > 0 && source.extent == Extent::all &&
        source.destination == nullptr && output.dtype == DType::float32 && !output.streams)
      source.destination = static_cast<float*>(output.data);
  }
};

/// One thread's values.
class FusedTile {
 public:
  FusedTile(const FusedProgram& program, float* room, double* totals)
      : program_(program), room_(room), totals_(totals), row_length_(program.row_length) {}

  /// A slot for each value, and one to spare.
  static int64_t room_for(const FusedProgram& program) {
    return (program.slots + 1) * slot_length(program);
  }

  void run(int64_t first_row, int64_t rows) {
    first_row_ = first_row;
    rows_ = rows;
    std::array<ReadAhead, most_read_ahead> ahead{};
    const size_t streams = std::min(program_.large_inputs.size(), ahead.size());
    for (size_t i = 0; i < streams; ++i)
      ahead[i] = {program_.large_inputs[i], first(Extent::all) + count(Extent::all),
                  count(Extent::all), std::ssize(program_.steps)};
    for (size_t i = 0; i < program_.steps.size(); ++i) {
      for (size_t k = 0; k < streams; ++k) ahead[k].step();
      values_[i] = run(program_.steps[i]);
    }
  }

 private:
  static int64_t slot_length(const FusedProgram& program) {
    // One line more, so that slots do not share the low bits of their addresses.
    return round_up(std::min(program.rows, program.rows_per_tile) * program.row_length,
                    panel_width) +
           panel_width;
  }

  float* slot(int64_t number) const { return room_ + number * slot_length(program_); }
  Extent extent_of(uint8_t step) const { return program_.steps[step].extent; }
  int64_t first(Extent extent) const {
    return extent == Extent::one ? 0 : first_row_ * (extent == Extent::all ? row_length_ : 1);
  }
  int64_t count(Extent extent) const {
    return extent == Extent::one ? 1 : rows_ * (extent == Extent::all ? row_length_ : 1);
  }

  const float* run(const PreparedStep& step) {
    float* result =
        step.destination != nullptr ? step.destination + first(Extent::all) : slot(step.slot);
    const auto [a, b, c] = step.operands;
    switch (step.kind) {
      case StepKind::load: return load(program_.inputs[step.op], step.extent, result);
      case StepKind::constant: return &step.value;
      case StepKind::unary: map(step.unary, step.extent, result, a); break;
      case StepKind::binary:
      case StepKind::compare: map(step.binary, step.extent, result, a, b); break;
      case StepKind::where: map(choice_loop(), step.extent, result, a, b, c); break;
      case StepKind::round:
        write_floats(values_[a], count(step.extent), DType{step.op}, slot(program_.slots), 0);
        read_floats(slot(program_.slots), DType{step.op}, 0, 1, count(step.extent), result);
        break;
      case StepKind::reduce:
        reduce_rows(kernels::ReduceOp{step.op}, spread(a, Extent::all), rows_, row_length_, result);
        break;
      case StepKind::store: store(a, program_.outputs[step.op]); break;
      case StepKind::sum: {
        const int64_t width = program_.outputs[step.op].numel;
        add_rows(spread(a, Extent::all), count(Extent::all) / width, width,
                 totals_ + step.first_total);
        break;
      }
    }
    return result;
  }

  const float* load(const FusedInput& input, Extent extent, float* room) const {
    const int64_t step = input.walk.steps()[0];
    const int64_t length = count(extent);
    const float* values = room;
    input.walk.for_each_run(first(extent), first(extent) + length, [&](const auto& at, int64_t n) {
      if (n == length && input.dtype == DType::float32 && (step == 1 || n == 1)) {
        values = static_cast<const float*>(input.data) + at[0];
      } else {
        read_floats(input.data, input.dtype, at[0], step, n, std::exchange(room, room + n));
      }
    });
    return values;
  }

  template <class Loop, class... Steps>
  void map(Loop loop, Extent extent, float* result, Steps... operands) const {
    if (extent != Extent::all || ((extent_of(operands) != Extent::rows) && ...))
      return loop(count(extent), result,
                  {values_[operands], extent_of(operands) == Extent::one}...);
    for (int64_t row = 0; row < rows_; ++row) {
      const auto in_row = [&](uint8_t step) -> Run<float> {
        if (extent_of(step) == Extent::all) return {values_[step] + row * row_length_, false};
        return {values_[step] + (extent_of(step) == Extent::rows ? row : 0), true};
      };
      loop(row_length_, result + row * row_length_, in_row(operands)...);
    }
  }

  /// The result of a step, repeated as far as `extent` needs.
  const float* spread(uint8_t step, Extent extent) const {
    if (extent_of(step) == extent) return values_[step];
    float* room = slot(program_.slots);
    const int64_t repeats = count(extent) / count(extent_of(step));
    for (int64_t i = 0; i < count(extent_of(step)); ++i)
      std::fill_n(room + i * repeats, repeats, values_[step][i]);
    return room;
  }

  void store(uint8_t step, const FusedOutput& output) const {
    if (program_.steps[step].destination == output.data) return;
    const Extent extent = output.numel == program_.rows * row_length_ ? Extent::all : Extent::rows;
    const float* values = spread(step, extent);
    output.streams
        ? stream_floats(values, count(extent), static_cast<float*>(output.data) + first(extent))
        : write_floats(values, count(extent), output.dtype, output.data, first(extent));
  }

  const FusedProgram& program_;
  float* room_;
  double* totals_;
  int64_t row_length_;
  int64_t first_row_ = 0;
  int64_t rows_ = 0;
  std::array<const float*, FusedElementwise::most_steps> values_{};
};

void finish_sums(const FusedProgram& program, const std::vector<double>& totals, int64_t stride) {
  for (const PreparedStep& step : program.steps) {
    if (step.kind != StepKind::sum) continue;
    const FusedOutput& output = program.outputs[step.op];
    for (int64_t i = 0; i < output.numel; ++i) {
      double total = 0;
      for (int64_t at = step.first_total + i; at < std::ssize(totals); at += stride)
        total += totals[at];
      static_cast<float*>(output.data)[i] = static_cast<float>(total / step.value);
    }
  }
}

void run_fused_elementwise(const FusedElementwise& k, Stream /*stream*/) {
  const FusedProgram program(k);
  const int64_t tiles = ceil_div(program.rows, program.rows_per_tile);
  const int parts = parts_for(tiles, program.rows_per_tile * k.row_length * program.cost / 2 + 1);
  const int64_t room = FusedTile::room_for(program);
  const Scratch scratch(parts * room);
  const int64_t stride = program.totals > 0 ? program.totals + panel_width : 0;
  std::vector<double> totals(parts * stride);
  parallel_parts(tiles, parts, [&](int part, int64_t begin, int64_t end) {
    FusedTile tile(program, scratch.data() + part * room, totals.data() + part * stride);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i * program.rows_per_tile;
      tile.run(row, std::min(program.rows_per_tile, program.rows - row));
    }
  });
  finish_sums(program, totals, stride);
}

}  // namespace

void add_fused(kernels::Table& table) {
  table.add<FusedElementwise>({.name = "simd", .run = run_fused_elementwise});
}

}  // namespace stretto::cpu::simd
