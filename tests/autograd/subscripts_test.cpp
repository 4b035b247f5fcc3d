#include <sstream>

#include "autograd/evaluation.h"
#include "stretto/core/kernels/elementwise.h"
#include "stretto/program/program.h"
#include "testing/launches.h"

namespace stretto::testing {
namespace {

using indexing::ellipsis, indexing::none, indexing::Slice;

Tensor counting(const Shape& shape) {
  return arange(shape.numel(), {DType::float32}).reshape(shape);
}

}  // namespace

TEST_CASE("brackets read views, and copies for tensors of indices") {
  const Tensor x = counting({3, 4});
  CHECK(x[1][-1].item() == 7);
  CHECK((x[{1, 2}].item() == 6));
  CHECK((x[{Slice(1), Slice(none, none, 3)}].to_vector() == Floats{4, 7, 8, 11}));
  CHECK((x[{ellipsis, none}].shape() == Shape{3, 4, 1}));
  CHECK(x[x > 9].to_vector() == Floats{10, 11});
  CHECK(x[tensor({2, -3})][1].to_vector() == Floats{0, 1, 2, 3});
  CHECK(x[1].storage() == x.storage());
  CHECK(x[tensor({1})].storage() != x.storage());
  CHECK(x.transpose().reshape({2, -1})[1].relu().sum().item() == 39);
}

TEST_CASE("an assignment to brackets changes the tensor, however it was indexed") {
  const Tensor x = zeros({2, 3});
  x[0] = 1;
  x[1][2] = 5;
  x[{Slice(), 0}] = tensor({7.F, 8.F});
  CHECK(x.to_vector() == Floats{7, 1, 1, 8, 0, 5});
  x[x > 6] = -1;
  x[x == 1] += 2;
  x[tensor({1})][0][1] = 9;
  CHECK(x.to_vector() == Floats{-1, 3, 3, -1, 9, 5});
  x[0] = x[1];
  x[{Slice(), Slice(1)}] = x[{Slice(), Slice(0, -1)}];
  CHECK(x.to_vector() == Floats{-1, -1, 9, -1, -1, 9});
  x.transpose()[{tensor({2, 0}), tensor({0, 1})}] = tensor({4, 6});
  CHECK(x.to_vector() == Floats{-1, -1, 4, 6, -1, 9});

  const Tensor large = zeros({1}, {DType::int64});
  large[0] = INT64_MAX - 1;
  CHECK(large.item<int64_t>() == INT64_MAX - 1);
}

TEST_CASE("what brackets gave is a plain tensor once it has a name") {
  const Tensor x = counting({2, 2});
  auto row = x[0];
  row = row + 10;
  auto picked = x[x > 1];
  picked[0] = 50;
  CHECK(row.to_vector() == Floats{10, 11});
  CHECK(picked.to_vector() == Floats{50, 3});
  CHECK(x.to_vector() == Floats{0, 1, 2, 3});
  static_assert(!std::is_assignable_v<Tensor, Tensor>);
}

TEST_CASE("gradients pass through assignments") {
  const Tensor w = tensor({2.F, 3.F}).set_requires_grad();
  const Tensor y = ones({3, 2});
  y[1] = w * w;
  y[2] = y[1] + w;
  y[2][0] *= w[1];
  y[y == 4] = 0;
  CHECK(y.to_vector() == Floats{1, 1, 0, 9, 18, 12});
  y.sum().backward();
  CHECK(w.grad().to_vector() == Floats{15, 19});
}

TEST_CASE("an assignment never leaves a wrong gradient behind") {
  const Tensor w = ones({2}).set_requires_grad();
  CHECK_FAILS(w[0] = 2, "asked for a gradient", "NoGrad");
  const Tensor part = w.slice(0, 1);
  CHECK_FAILS(part[0] = 2, "asked for a gradient");
  CHECK(w.to_vector() == Floats{1, 1});

  const Tensor whole = zeros({2, 2});
  const Tensor row = whole[0];
  row[1] = w[0];
  CHECK_FAILS(whole.sum(), "sum", "would miss its gradient");

  const Tensor kept = w.exp();
  kept[0] = 0;
  CHECK_FAILS(kept.sum().backward(), "exp", "in place");
  CHECK_FAILS(trace(
                  [](const Tensor& x) {
                    x[0] = 1;
                    return x;
                  },
                  ones({2})),
              "index_put");
}

TEST_CASE("a view that an assignment has left behind is refused everywhere") {
  const Tensor w = ones({3}).set_requires_grad();
  const Tensor whole = zeros({2, 3});
  const Tensor row = whole[0];
  whole[0] = w;
  CHECK_FAILS(zeros({3}) += row, "+=", "would miss its gradient");
  CHECK_FAILS(fill_(row, 0), "would miss its gradient");
  CHECK_FAILS(index_put_(row, {0}, 1), "would miss its gradient");
  const Tensor h = w * 1;
  const Tensor first = h[0];
  h[0] = w[1] * 5;
  CHECK_FAILS(first.backward(), "would miss its gradient");
  CHECK_FAILS((w.expand({1, 3})[{0, 0}] = 9), "asked for a gradient");
}

TEST_CASE("assignments that PyTorch allows keep parameters and retained gradients working") {
  const Tensor w = counting({2, 2}).set_requires_grad();
  w.detach()[0] = w[1];
  const Tensor copy = w.transpose().flatten();
  copy.retain_grad();
  copy[0] = 0;
  copy.sum().backward();
  CHECK(w.to_vector() == Floats{2, 3, 2, 3});
  CHECK(w.grad().to_vector() == Floats{0, 1, 1, 1});
  CHECK(copy.grad().to_vector() == Floats(4, 1));
}

TEST_CASE("a checkpoint may assign only to tensors of its own") {
  const Tensor w = tensor({1.F, 2.F}).set_requires_grad();
  const auto doubling = [](const Tensor& x) {
    x[0] *= 2;
    return x.square();
  };
  CHECK_FAILS(checkpoint(doubling, w * 1), "checkpoint", "clone");
  const Tensor captured = w * 1;
  CHECK_FAILS(checkpoint([&](const Tensor& x) { return x + doubling(captured); }, w), "checkpoint",
              "clone");
  checkpoint([&](const Tensor& x) { return doubling(x.clone()); }, w).sum().backward();
  CHECK(w.grad().to_vector() == Floats{8, 4});
}

TEST_CASE("a bad index is named with the shape") {
  const Tensor x = zeros({2, 3});
  CHECK_FAILS((x[{0, 3}]), "3 in [0, 3]", "[2, 3]");
  CHECK_FAILS((x[{0, Slice(1), 0}]), "[0, 1:, 0] has too many");
  CHECK_FAILS((x[{tensor({0}), tensor({3})}]), "index 3", "size 3");
  CHECK_FAILS(x[tensor({-3})], "index -3", "size 2");
  CHECK_FAILS(x[tensor<uint8_t>({1, 0})], "uint8", "mask");
  CHECK_FAILS(x[tensor({0.5})], "integers", "float64");
  CHECK_FAILS(x[tensor({true, false, true})], "mask of shape [3]", "[2, 3]");
  CHECK_FAILS((x[{tensor({0, 1}), tensor({0, 1, 2})}]), "[2] and [3]");
  CHECK_FAILS(x[0] = ones({2}), "index_put_", "[2]", "[3]");
  CHECK_FAILS(arange(3)[0] += 0.5, "+=", "int64");
}

TEST_CASE(
    "the gradients of many slices fill their source once, and change nothing that is shared") {
  const Tensor x = counting({50, 2}).set_requires_grad();
  const Tensor y = x * 1;
  const Tensor loss = stack(y.unbind()).sum();
  const Launches<kernels::Fill> fills;
  loss.backward();
  CHECK(fills.count() <= 2);
  CHECK(x.grad().to_vector() == Floats(100, 1));

  // The sum passes the caller's gradient on, before the slice adds to it.
  const Tensor z = x * 1;
  const Tensor given = ones({50, 2});
  const Tensor first = z[0];
  CHECK(grad(z + first, {x}, {.gradient = given})[0][0][0].item() == 51);
  CHECK(given.to_vector() == Floats(100, 1));
}

TEST_CASE("tensors print as PyTorch prints them") {
  CHECK(to_string(tensor({{1.5F, -2.F}, {3.F, 40.F}})) ==
        "tensor([[ 1.5000, -2.0000],\n        [ 3.0000, 40.0000]])");
  CHECK(to_string(tensor({{{1}, {2}}, {{3}, {4}}})) ==
        "tensor([[[1],\n         [2]],\n\n        [[3],\n         [4]]], dtype=int32)");
  CHECK(to_string(arange(2000)) ==
        "tensor([   0,    1,    2,  ..., 1997, 1998, 1999], shape=[2000])");
  CHECK(to_string(tensor({1e-5F, NAN, -INFINITY})) ==
        "tensor([1.0000e-05,        nan,       -inf])");
  CHECK(to_string(full({}, 2).set_requires_grad()) == "tensor(2., requires_grad=true)");
  CHECK(to_string(zeros({0, 3})) == "tensor([], shape=[0, 3])");
  CHECK(to_string(arange(2) > 0) == "tensor([false,  true])");
  std::ostringstream text;
  text << zeros(std::vector<int64_t>{2, 3}).shape();
  CHECK(text.str() == "[2, 3]");
  CHECK_FAILS(tensor({{1, 2}, {3}}), "row 1", "[1]", "[2]");
}

}  // namespace stretto::testing
