#include "stretto/core/kernels/elementwise.h"

#include <cmath>
#include <functional>

#include "core/check.h"
#include "core/kernels/formulas.h"
#include "families.h"
#include "reference/typed.h"

namespace stretto::cpu::reference {
namespace {

using namespace kernels;

/// The steps that are spelled out as constants are the ones that the compiler can vectorize.
template <class T, class Function>
void map_unary(const In<T>& input, const Out<T>& output, const Function& function) {
  const StridedLoop loop(output.tensor(), input.tensor());
  parallel_ranges(loop.size(), 1, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t length) {
      T* y = output.data() + at[0];
      const T* x = input.data() + at[1];
      const auto run = [&](int64_t y_step, int64_t x_step) {
        for (int64_t i = 0; i < length; ++i) {
          y[i * y_step] = static_cast<T>(function(x[i * x_step]));
        }
      };
      const auto [y_step, x_step] = loop.steps();
      y_step == 1 && x_step == 1 ? run(1, 1) : run(y_step, x_step);
    });
  });
}

template <class T, class Result, class Function>
void map_binary(const In<T>& left, const In<T>& right, const Out<Result>& output,
                const Function& function) {
  const StridedLoop loop(output.tensor(), left.tensor(), right.tensor());
  parallel_ranges(loop.size(), 1, [&](int64_t begin, int64_t end) {
    loop.for_each_run(begin, end, [&](const auto& at, int64_t length) {
      Result* y = output.data() + at[0];
      const T* a = left.data() + at[1];
      const T* b = right.data() + at[2];
      const auto run = [&](int64_t y_step, int64_t a_step, int64_t b_step) {
        for (int64_t i = 0; i < length; ++i) {
          y[i * y_step] = static_cast<Result>(function(a[i * a_step], b[i * b_step]));
        }
      };
      const auto [y_step, a_step, b_step] = loop.steps();
      if (y_step == 1 && a_step == 1 && b_step == 1) {
        run(1, 1, 1);
      } else if (y_step == 1 && a_step == 1 && b_step == 0) {
        run(1, 1, 0);
      } else {
        run(y_step, a_step, b_step);
      }
    });
  });
}

/// Calls `map` with the formula of `op`, which must be defined for T.
template <class T, class Op, class Map>
void with_formula_for(Op op, const Map& map) {
  formulas::with_formula(op, [&]<class Formula>(Formula formula) {
    if constexpr (std::is_floating_point_v<T> ? formulas::takes_floats(Formula::domain)
                                              : formulas::takes_integers(Formula::domain)) {
      map(formula);
    } else {
      fail("{}: the kernel needs {} type", Formula::name,
           std::is_floating_point_v<T> ? "an integer" : "a floating-point");
    }
  });
}

void unary(const Unary& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const In<T> input(k.input);
    const Out<T> output(k.output);
    with_formula_for<T>(k.op, [&](auto formula) { map_unary(input, output, formula); });
  });
}

void binary(const Binary& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const In<T> left(k.left);
    const In<T> right(k.right);
    const Out<T> output(k.output);
    with_formula_for<T>(k.op, [&](auto formula) { map_binary(left, right, output, formula); });
  });
}

void compare(const Compare& k) {
  with_compute_type(k.left.dtype(), [&]<class T>(T) {
    const auto map = [&](const auto& function) {
      map_binary(In<T>(k.left), In<T>(k.right), Out<bool>(k.output), function);
    };
    switch (k.op) {
      case CompareOp::equal: return map(std::equal_to<T>());
      case CompareOp::not_equal: return map(std::not_equal_to<T>());
      case CompareOp::less: return map(std::less<T>());
      case CompareOp::less_equal: return map(std::less_equal<T>());
    }
  });
}

void where(const Where& k) {
  with_compute_type(k.output.dtype(), [&]<class T>(T) {
    const In<bool> condition(k.condition);
    const In<T> if_true(k.if_true);
    const In<T> if_false(k.if_false);
    const Out<T> output(k.output);
    const StridedLoop loop(output.tensor(), k.condition, if_true.tensor(), if_false.tensor());
    parallel_elements(loop, 2, [&](const auto& at) {
      output[at[0]] = condition[at[1]] ? if_true[at[2]] : if_false[at[3]];
    });
  });
}

void copy(const Copy& k) {
  parallel_ranges(k.output.numel(), 1,
                  [&](int64_t begin, int64_t end) { host_copy(k.input, k.output, begin, end); });
}

void fill(const Fill& k) {
  copy({.input = views::expand(tensor({k.value}, {}), k.output.shape()), .output = k.output});
}

}  // namespace

void add_elementwise(Table& table) {
  add(table, fill);
  add(table, copy);
  table.add<CopyMany>({.name = "reference", .run = [&table](const CopyMany& k, Stream stream) {
                         for (const Copy& one : k.copies) table.run(one, stream);
                       }});
  add(table, unary);
  add(table, binary);
  add(table, compare);
  add(table, where);
}

}  // namespace stretto::cpu::reference
