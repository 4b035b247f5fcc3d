#include <algorithm>
#include <array>
#include <functional>

#include "allocator.h"
#include "core/kernels/formulas.h"
#include "families.h"
#include "kernels/offsets.cuh"
#include "kernels/teams.cuh"
#include "stretto/core/kernels/fused.h"

// An interpreter. All threads take the same steps, so its switches do not diverge. A team of
// threads works along one line of elements: a row, or without rows any piece of the tensor. It goes
// over the line once for each reduction and once more, each time with the steps that this needs.
namespace stretto::cuda {
namespace {

using namespace kernels;
using StepKind = FusedStep::Kind;

constexpr int fused_lanes = 4;
using Lanes = Pack<float, fused_lanes>;

using FusedSteps = std::array<FusedStep, FusedElementwise::most_steps>;

struct FusedTensor {
  void* data;
  std::array<int64_t, Shape::max_rank> strides;  // Of an input, the fastest first.
  DType dtype;
  bool is_contiguous;
  bool is_by_rows;  // An output with one element for each row.
  std::array<uint8_t, 5> padding{};
};

struct FusedJob {
  int64_t numel;
  int64_t line_length;
  int rank;
  int step_count;
  int first_output;
  int pass_count;
  std::array<Divisor, Shape::max_rank> sizes;  // The fastest first.
  // In the place of a sum are its partial sums: a line of them for each team.
  std::array<FusedTensor, FusedElementwise::most_tensors> tensors;
  std::array<uint64_t, FusedElementwise::most_steps> passes;  // A bit for each step.
};

struct RowMerge {
  __device__ float start() const {
    return op == ReduceOp::max ? -INFINITY : op == ReduceOp::min ? INFINITY : 0;
  }
  __device__ float operator()(float a, float b) const {
    if (op != ReduceOp::max && op != ReduceOp::min) return a + b;
    return (op == ReduceOp::max ? b > a : b < a) || std::isnan(b) ? b : a;
  }

  ReduceOp op;
};

__device__ float compared(CompareOp op, float a, float b) {
  switch (op) {
    case CompareOp::equal: return a == b ? 1 : 0;
    case CompareOp::not_equal: return a != b ? 1 : 0;
    case CompareOp::less: return a < b ? 1 : 0;
    default: return a <= b ? 1 : 0;
  }
}

/// One thread's values.
class FusedThread {
 public:
  __device__ FusedThread(const FusedJob& job, const FusedSteps& steps,
                         Teams teams)  // NOLINT(*-member-init)
      : job_(job),
        steps_(steps),
        teams_(teams),
        team_(int64_t{blockIdx.x} * teams.count() + teams.team()) {}

  __device__ void clear_sums() const {
    for (int i = 0; i < job_.step_count; ++i) {
      if (steps_[i].kind != StepKind::sum) continue;
      for (int64_t at = teams_.member(); at < job_.line_length; at += teams_.size())
        partial_sums(steps_[i])[at] = 0;
    }
  }

  /// The whole block must call it, with lines past the end too.
  __device__ void run_line(int64_t line) {
    line_ = line;
    const int64_t left = job_.numel - line * job_.line_length;
    const int64_t length = left < job_.line_length ? left : job_.line_length;
    for (int pass = 0, last = -1; pass < job_.pass_count; ++pass) {
      do ++last;
      while (last + 1 < job_.step_count && steps_[last].kind != StepKind::reduce);
      const bool reduces = pass + 1 < job_.pass_count;
      const RowMerge merge{ReduceOp{steps_[last].op}};
      float total = merge.start();
      for (first_ = teams_.member(); first_ < length; first_ += fused_lanes * teams_.size()) {
        count_ = 0;
        while (count_ < fused_lanes && column(count_) < length) ++count_;
        for (int i = 0; i <= last; ++i) {
          if ((job_.passes[pass] >> i & 1U) != 0) run_step(i);
        }
        for (int lane = 0; reduces && lane < count_; ++lane)
          total = merge(total, operand(steps_[last], 0)[lane]);
      }
      if (!reduces) break;
      total = teams_.merge(total, merge);
      totals_[last] =
          merge.op == ReduceOp::mean ? total / static_cast<float>(job_.line_length) : total;
    }
  }

 private:
  __device__ int64_t column(int lane) const { return first_ + int64_t{lane} * teams_.size(); }
  __device__ int64_t element(int lane) const { return line_ * job_.line_length + column(lane); }
  __device__ const Lanes& operand(const FusedStep& step, int number) const {
    return slots_[steps_[step.operands[number]].slot];
  }
  __device__ const FusedTensor& output(const FusedStep& step) const {
    return job_.tensors[job_.first_output + step.op];
  }
  __device__ float* partial_sums(const FusedStep& step) const {
    return static_cast<float*>(output(step).data) + team_ * job_.line_length;
  }

  __device__ int64_t offset_of(const FusedTensor& input, int64_t i) const {
    if (input.is_contiguous) return i;
    int64_t offset = 0;
#pragma unroll 1
    for (int dim = 0; dim < job_.rank; ++dim)
      offset += job_.sizes[dim].take(i) * input.strides[dim];
    return offset;
  }

  __device__ Lanes read(const FusedTensor& input) const {
    Lanes values{};
    with_type(input.dtype, [&]<class T>(T) {
#pragma unroll
      for (int lane = 0; lane < fused_lanes; ++lane) {
        if (lane < count_)
          values[lane] =
              convert<float>(static_cast<const T*>(input.data)[offset_of(input, element(lane))]);
      }
    });
    return values;
  }

  __device__ void write(const FusedTensor& output, const Lanes& values) const {
    with_type(output.dtype, [&]<class T>(T) {
      T* data = static_cast<T*>(output.data);
      if (output.is_by_rows && first_ == 0) data[line_] = convert<T>(values[0]);
      for (int lane = 0; !output.is_by_rows && lane < count_; ++lane)
        data[element(lane)] = convert<T>(values[lane]);
    });
  }

  __device__ void run_step(int index) {
    const FusedStep& step = steps_[index];
    const Lanes& a = operand(step, 0);
    const Lanes& b = operand(step, 1);
    const auto each = [&](const auto& function) {
#pragma unroll 1
      for (int lane = 0; lane < count_; ++lane) slots_[step.slot][lane] = function(lane);
    };
    switch (step.kind) {
      case StepKind::load: slots_[step.slot] = read(job_.tensors[step.op]); break;
      case StepKind::constant: return each([&](int) { return step.value; });
      case StepKind::reduce: return each([&](int) { return totals_[index]; });
      case StepKind::unary:
        return formulas::with_formula(
            UnaryOp{step.op}, [&](auto formula) { each([&](int i) { return formula(a[i]); }); });
      case StepKind::binary:
        return formulas::with_formula(BinaryOp{step.op}, [&]<class Formula>(Formula formula) {
          if constexpr (formulas::takes_floats(Formula::domain))
            each([&](int i) { return formula(a[i], b[i]); });
        });
      case StepKind::compare:
        return each([&](int i) { return compared(CompareOp{step.op}, a[i], b[i]); });
      case StepKind::where:
        return each([&](int i) { return operand(step, 2)[i] != 0 ? a[i] : b[i]; });
      case StepKind::round:
        return with_float_type(DType{step.op}, [&]<class T>(T) {
          each([&](int i) { return convert<float>(convert<T>(a[i])); });
        });
      case StepKind::store: return write(output(step), a);
      case StepKind::sum:
        for (int lane = 0; lane < count_; ++lane)
          partial_sums(step)[column(lane)] += a[lane] / step.value;
    }
  }

  const FusedJob& job_;
  const FusedSteps& steps_;
  Teams teams_;
  int64_t team_;
  int64_t line_ = 0;
  int64_t first_ = 0;  // The column of lane 0.
  int count_ = 0;      // Of lanes within the line.
  std::array<Lanes, FusedElementwise::most_slots> slots_;
  std::array<float, FusedElementwise::most_steps> totals_;
};

STRETTO_KERNEL void fused_kernel(const __grid_constant__ FusedJob job,
                                 const __grid_constant__ FusedSteps steps, Teams teams) {
  FusedThread thread(job, steps, teams);
  thread.clear_sums();
  for (int64_t first = int64_t{blockIdx.x} * teams.count(); first * job.line_length < job.numel;
       first += int64_t{gridDim.x} * teams.count())
    thread.run_line(first + teams.team());
}

/// `wanted` and the steps that they need, short of the operands of reductions, which are done.
uint64_t with_operands(std::span<const FusedStep> steps, uint64_t wanted) {
  for (size_t i = steps.size(); i-- > 0;) {
    if ((wanted >> i & 1U) == 0 || steps[i].kind == StepKind::reduce) continue;
    for (int n = 0; n < steps[i].operand_count(); ++n)
      wanted |= uint64_t{1} << steps[i].operands[n];
  }
  return wanted;
}

FusedJob job_for(const FusedElementwise& k) {
  FusedJob job{};
  job.numel = k.shape.numel();
  job.line_length =
      k.row_length > 1 ? k.row_length : std::min<int64_t>(job.numel, fused_lanes * block_size);
  job.rank = k.shape.size();
  for (int dim = 0; dim < job.rank; ++dim) job.sizes.at(dim) = Divisor(k.shape[job.rank - 1 - dim]);
  for (const Tensor& x : k.inputs) {
    FusedTensor& input = job.tensors.at(job.first_output++);
    input = {AnyElements::reading(x).data, {}, x.dtype(), x.is_contiguous(), false};
    std::reverse_copy(x.strides().begin(), x.strides().end(), input.strides.begin());
  }
  uint64_t results = 0;
  for (const FusedStep& step : k.steps) {
    if (step.kind == StepKind::reduce)
      job.passes.at(job.pass_count++) = with_operands(k.steps, uint64_t{1} << step.operands[0]);
    if (!step.has_result()) results |= uint64_t{1} << job.step_count;
    ++job.step_count;
  }
  job.passes.at(job.pass_count++) = with_operands(k.steps, results);
  return job;
}

void fused_elementwise(const FusedElementwise& k, Stream stream) {
  FusedJob job = job_for(k);
  const Teams teams = Teams::along(job.line_length);
  const int64_t lines = ceil_div(job.numel, job.line_length);
  int64_t blocks = blocks_for(lines * teams.size(), stream);
  if (std::ranges::count(k.steps, StepKind::sum, &FusedStep::kind) > 0) {
    constexpr int64_t least_lines_per_team = 8;  // Or the partial sums would cost too much.
    blocks = std::min(blocks_in_one_wave<fused_kernel>(stream),
                      ceil_div(lines, teams.count() * least_lines_per_team));
  }

  std::vector<Reduce> sums;
  for (const FusedStep& step : k.steps) {
    if (step.has_result()) continue;
    Tensor output = k.outputs[step.op];
    if (step.kind == StepKind::sum) {
      const Tensor total = views::restride(output, {1, output.numel()}, {output.numel(), 1});
      output = scratch({blocks * teams.count(), job.line_length}, DType::float32, stream);
      sums.push_back({ReduceOp::sum, output, total});
    }
    job.tensors.at(job.first_output + step.op) = {
        out<void>(output), {}, output.dtype(), true, output.numel() != job.numel};
  }
  FusedSteps steps{};
  std::ranges::copy(k.steps, steps.begin());
  launch(k, fused_kernel, blocks, stream, job, steps, teams);
  for (const Reduce& sum : sums) reduce(sum, stream);
}

}  // namespace

void add_fused(Table& table) { add(table, fused_elementwise); }

}  // namespace stretto::cuda
