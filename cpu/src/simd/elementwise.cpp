#include "simd/elementwise.h"

#include "core/kernels/formulas.h"
#include "families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "simd/formulas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stretto::cpu::simd::HWY_NAMESPACE {
namespace {

using formulas::gelu_cubic, formulas::gelu_linear;

// All that a row of functions.def calls must be defined for Lanes.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STRETTO_UNARY(NAME, DOMAIN, AUTOCAST, FORMULA, ...)                 \
  template <class T>                                                        \
  HWY_INLINE T in_vectors(formulas::Formula<kernels::UnaryOp::NAME>, T x) { \
    return FORMULA;                                                         \
  }
#define STRETTO_BINARY(NAME, DOMAIN, AUTOCAST, FORMULA, ...)                      \
  template <class T>                                                              \
  HWY_INLINE T in_vectors(formulas::Formula<kernels::BinaryOp::NAME>, T a, T b) { \
    return FORMULA;                                                               \
  }
#include "stretto/core/kernels/functions.def"
// NOLINTEND(bugprone-macro-parentheses)

template <kernels::CompareOp Op>
struct Comparison {
  HWY_INLINE static Condition of(Lanes a, Lanes b) {
    using enum kernels::CompareOp;
    return Op == equal ? a == b : Op == not_equal ? !(a == b) : Op == less ? a < b : a <= b;
  }
};

template <kernels::CompareOp Op>
HWY_INLINE Lanes in_vectors(Comparison<Op> /*formula*/, Lanes a, Lanes b) {
  return pick(Comparison<Op>::of(a, b), 1.F, 0.F);
}

struct Choice {};

HWY_INLINE Lanes in_vectors(Choice /*formula*/, Lanes chosen, Lanes other, Lanes condition) {
  return pick(condition == 0.F, other, chosen);
}

/// Lanes past the end hold 1, which sends no function on a slow path.
HWY_INLINE Vec read(Run<float> run, int64_t first, int64_t count) {
  if (run.repeats) return splat(*run.data);
  return first_lanes(load(run.data + first, count), count, splat(1));
}

HWY_INLINE auto read(Run<uint8_t> run, int64_t first, int64_t count) {
  return run.repeats ? hn::Set(LanesOf<uint8_t>(), *run.data) : load(run.data + first, count);
}

template <class Formula>
concept Costly = formulas::is_costly(Formula::domain);

/// An operand as whole vectors, so that a loop need not ask whether it repeats.
struct WholeVectors {
  HWY_INLINE explicit WholeVectors(Run<float> run) : run(run) {  // NOLINT(*-member-init)
    if (run.repeats) store(splat(*run.data), repeated.data());
  }
  HWY_INLINE const float* first() const { return run.repeats ? repeated.data() : run.data; }

  Run<float> run;
  std::array<float, lanes> repeated;
};

template <class Formula, class... Operands>
HWY_INLINE void evaluate_whole(int64_t length, float* results, const Operands&... operands) {
  [&](auto... cursors) HWY_ATTR {
#pragma GCC unroll 2
    for (int64_t i = 0; i < length; i += lanes)
      store(in_vectors(Formula(), Lanes(load(cursors.first + (i & cursors.second)))...).all,
            results + i);
  }(std::pair(operands.first(), operands.run.repeats ? int64_t{0} : int64_t{-1})...);
}

template <class Formula, class... Operands>
HWY_FLATTEN void evaluate(int64_t length, float* results, Run<Operands>... operands) {
  int64_t i = 0;
  if constexpr (!Costly<Formula>) {  // The general loop would take as long as the formula.
    i = length / lanes * lanes;
    if (i > 0) evaluate_whole<Formula>(i, results, WholeVectors(operands)...);
  }
  for (; i < length; i += lanes) {
    const int64_t count = std::min(lanes, length - i);
    // A long formula keeps the processor from looking ahead by itself.
    if constexpr (Costly<Formula>) (prefetch_after(operands.data, i + prefetch_distance), ...);
    store(in_vectors(Formula(), Lanes(read(operands, i, count))...).all, results + i, count);
  }
}

void find_unary(kernels::UnaryOp op, RunLoop<float, float>& loop) {
  formulas::with_formula(op, [&]<class Formula>(Formula) { loop = evaluate<Formula, float>; });
}

void find_binary(kernels::BinaryOp op, RunLoop<float, float, float>& loop) {
  formulas::with_formula(op, [&]<class Formula>(Formula) {
    if constexpr (formulas::takes_floats(Formula::domain)) loop = evaluate<Formula, float, float>;
  });
}

void find_comparison(kernels::CompareOp op, RunLoop<float, float, float>& loop) {
  using enum kernels::CompareOp;
  const std::array loops{
      evaluate<Comparison<equal>, float, float>, evaluate<Comparison<not_equal>, float, float>,
      evaluate<Comparison<less>, float, float>, evaluate<Comparison<less_equal>, float, float>};
  loop = loops.at(static_cast<size_t>(op));
}

void find_choice(RunLoop<float, float, float, float>& loop) {
  loop = evaluate<Choice, float, float, float>;
}

template <kernels::CompareOp Op>
HWY_FLATTEN void compare_run(int64_t length, uint8_t* results, Run<float> left, Run<float> right) {
  const LanesOf<int32_t> integers;
  for (int64_t i = 0; i < length; i += lanes) {
    const int64_t count = std::min(lanes, length - i);
    const Condition condition = Comparison<Op>::of(read(left, i, count), read(right, i, count));
    const auto ones =
        hn::IfThenElseZero(hn::RebindMask(integers, condition.holds), hn::Set(integers, 1));
    store(hn::DemoteTo(LanesOf<uint8_t>(), ones), results + i, count);
  }
}

void compare_floats(const kernels::Compare& k, Stream /*stream*/) {
  using enum kernels::CompareOp;
  const std::array loops{compare_run<equal>, compare_run<not_equal>, compare_run<less>,
                         compare_run<less_equal>};
  map_elements(loops.at(static_cast<size_t>(k.op)), 1, k.output, k.left, k.right);
}

HWY_FLATTEN void choose_run(int64_t length, float* results, Run<uint8_t> condition,
                            Run<float> if_true, Run<float> if_false) {
  const LanesOf<int32_t> integers;
  for (int64_t i = 0; i < length; i += lanes) {
    const int64_t count = std::min(lanes, length - i);
    const auto fails =
        hn::Eq(hn::PromoteTo(integers, read(condition, i, count)), hn::Zero(integers));
    store(hn::IfThenElse(hn::RebindMask(Floats(), fails), read(if_false, i, count),
                         read(if_true, i, count)),
          results + i, count);
  }
}

void choose_floats(const kernels::Where& k, Stream /*stream*/) {
  map_elements(choose_run, 1, k.output, k.condition, k.if_true, k.if_false);
}

/// Bit 2a + b of `Truths` is the result for the booleans a and b.
template <unsigned Truths>
HWY_FLATTEN void logic_run(int64_t length, uint8_t* results, Run<uint8_t> left,
                           Run<uint8_t> right) {
  const auto one = hn::Set(LanesOf<uint8_t>(), 1);
  for (int64_t i = 0; i < length; i += lanes) {
    const int64_t count = std::min(lanes, length - i);
    const auto a = read(left, i, count);
    const auto b = read(right, i, count);
    auto result = hn::Zero(LanesOf<uint8_t>());
    for (unsigned row = 0; row < 4; ++row) {
      if ((Truths >> row & 1U) == 0) continue;
      result = hn::Or(
          result, hn::And(row / 2 == 1 ? a : hn::Xor(a, one), row % 2 == 1 ? b : hn::Xor(b, one)));
    }
    store(result, results + i, count);
  }
}

void compare_booleans(const kernels::Compare& k, Stream /*stream*/) {
  const std::array loops{logic_run<0b1001>, logic_run<0b0110>, logic_run<0b0010>,
                         logic_run<0b1011>};
  map_elements(loops.at(static_cast<size_t>(k.op)), 1, k.output, k.left, k.right);
}

void combine_booleans(const kernels::Binary& k, Stream /*stream*/) {
  const RunLoop<uint8_t, uint8_t, uint8_t> both = logic_run<0b1000>;
  const RunLoop<uint8_t, uint8_t, uint8_t> either = logic_run<0b1110>;
  map_elements(k.op == kernels::BinaryOp::minimum ? both : either, 1, k.output, k.left, k.right);
}

}  // namespace
}  // namespace stretto::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stretto::cpu::simd {
namespace {

HWY_EXPORT(find_unary);
HWY_EXPORT(find_binary);
HWY_EXPORT(find_comparison);
HWY_EXPORT(find_choice);
HWY_EXPORT(compare_floats);
HWY_EXPORT(choose_floats);
HWY_EXPORT(compare_booleans);
HWY_EXPORT(combine_booleans);

template <class Op>
int64_t cost_of(Op op) {
  return formulas::is_costly(formulas::domain_of(op)) ? 4 : 1;
}

template <class... Others>
bool have_type(DType dtype, const Others&... tensors) {
  return ((tensors.dtype() == dtype) && ...);
}

}  // namespace

RunLoop<float, float> loop_for(kernels::UnaryOp op) {
  RunLoop<float, float> loop = nullptr;
  HWY_DYNAMIC_DISPATCH(find_unary)(op, loop);
  return loop;
}

RunLoop<float, float, float> loop_for(kernels::BinaryOp op) {
  RunLoop<float, float, float> loop = nullptr;
  HWY_DYNAMIC_DISPATCH(find_binary)(op, loop);
  return loop;
}

RunLoop<float, float, float> loop_for(kernels::CompareOp op) {
  RunLoop<float, float, float> loop = nullptr;
  HWY_DYNAMIC_DISPATCH(find_comparison)(op, loop);
  return loop;
}

RunLoop<float, float, float, float> choice_loop() {
  RunLoop<float, float, float, float> loop = nullptr;
  HWY_DYNAMIC_DISPATCH(find_choice)(loop);
  return loop;
}

void add_elementwise(kernels::Table& table) {
  using namespace kernels;
  using enum DType;
  table.add<Unary>(
      {.name = "simd",
       .claims = [](const Unary& k) { return have_type(float32, k.input, k.output); },
       .run = [](const Unary& k,
                 Stream) { map_elements(loop_for(k.op), cost_of(k.op), k.output, k.input); }});
  table.add<Binary>(
      {.name = "simd",
       .claims =
           [](const Binary& k) {
             return have_type(boolean, k.left, k.right, k.output) &&
                    (k.op == BinaryOp::minimum || k.op == BinaryOp::maximum);
           },
       .run = [](const Binary& k,
                 Stream stream) { HWY_DYNAMIC_DISPATCH(combine_booleans)(k, stream); }});
  table.add<Binary>({.name = "simd",
                     .claims =
                         [](const Binary& k) {
                           return have_type(float32, k.left, k.right, k.output) &&
                                  loop_for(k.op) != nullptr;
                         },
                     .run =
                         [](const Binary& k, Stream) {
                           map_elements(loop_for(k.op), cost_of(k.op), k.output, k.left, k.right);
                         }});
  table.add<Compare>({.name = "simd",
                      .claims =
                          [](const Compare& k) {
                            return have_type(float32, k.left) || have_type(boolean, k.left);
                          },
                      .run =
                          [](const Compare& k, Stream stream) {
                            have_type(float32, k.left)
                                ? HWY_DYNAMIC_DISPATCH(compare_floats)(k, stream)
                                : HWY_DYNAMIC_DISPATCH(compare_booleans)(k, stream);
                          }});
  add_for_float32<Where>(
      table, [](const Where& k, Stream stream) { HWY_DYNAMIC_DISPATCH(choose_floats)(k, stream); },
      &Where::output);
}

}  // namespace stretto::cpu::simd
#endif
