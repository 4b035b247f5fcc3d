#include <bit>
#include <cmath>

#include "core/memory/storage.h"
#include "stretto/autograd/ops.h"
#include "testing/checks.h"

namespace stretto::testing {

TEST_CASE("a tensor is a handle to a strided view") {
  const Tensor x = tensor<float>({0, 1, 2, 3, 4, 5}, {2, 3});
  CHECK(
      (x.dim() == 2 && x.numel() == 6 && x.size(-1) == 3 && x.stride(0) == 3 && x.is_contiguous()));
  const Tensor columns(x.storage(), DType::float32, {2, 2}, {1, 3}, 1);
  CHECK(columns.to_vector() == Floats{1, 4, 2, 5});
  CHECK(!columns.is_contiguous());
  x.mutable_data<float>()[4] = 9;
  CHECK(columns.to_vector<int64_t>() == Integers{1, 9, 2, 5});
  CHECK(to_string(columns) == "tensor([[1., 9.],\n        [2., 5.]])");
  CHECK(strides_for({2, 3, 4, 5}, Layout::channels_last) == Shape{60, 1, 15, 3});
}

TEST_CASE("storage lives as long as its last view") {
  bool released = false;
  float value = 3;
  Tensor view;
  {
    const Tensor x(std::make_shared<Storage>(&value, 4, [&](void*) { released = true; }),
                   DType::float32, {1}, {1});
    view = x.detach();
  }
  CHECK((!released && view.item() == 3));
  view = {};
  CHECK(released);
}

TEST_CASE("impossible tensors are refused") {
  const Tensor x = tensor({1.0F, 2.0F});
  CHECK_FAILS(Tensor(x.storage(), DType::float32, {2}, {1}, 1), "does not fit");
  CHECK_FAILS(Tensor(x.storage(), DType::float32, {2}, {-1}, 1), "negative");
  CHECK_FAILS(Tensor::on_host({2, -1}, DType::uint8), "[2, -1]", "negative");
  CHECK_FAILS(Tensor::on_host({int64_t{1} << 40, int64_t{1} << 40}, DType::uint8), "too many");
  CHECK_FAILS(Tensor::on_host({int64_t{1} << 55}, DType::uint8), "out of memory");
  CHECK_FAILS(Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}), "at most 8");
  CHECK_FAILS(tensor({1.0F}, {2}), "1 values", "[2]");
  CHECK_FAILS(x.data<double>(), "float32", "float64");
  CHECK_FAILS(x.item(), "[2]");
}

TEST_CASE("every type converts to every other") {
  for (int from = 0; from <= static_cast<int>(DType::float64); ++from) {
    for (int into = 0; into <= static_cast<int>(DType::float64); ++into) {
      const Tensor result =
          to(to(tensor({0.0, 100.0}), static_cast<DType>(from)), static_cast<DType>(into));
      CHECK(result.to_vector() == Floats{0, from == 0 || into == 0 ? 1.0F : 100.0F});
    }
  }
  CHECK(to(tensor({-1.9F, 1.9F}), DType::int32).to_vector() == Floats{-1, 1});
  CHECK(tensor({NAN}).item<int64_t>() == INT64_MIN);
}

TEST_CASE_TEMPLATE("16-bit floats round to the nearest, and ties to even", T, Float16, BFloat16) {
  const auto value_of = [](int bits) {
    return static_cast<float>(std::bit_cast<T>(static_cast<uint16_t>(bits)));
  };
  const int infinity = T(INFINITY).bits;
  int faults = 0;
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float middle = value_of(bits) + (value_of(bits + 1) - value_of(bits)) / 2;
    faults += T(value_of(bits)).bits != bits || T(-value_of(bits)).bits != bits + 0x8000 ||
              T(middle).bits != bits + bits % 2 || T(std::nextafter(middle, 0.0F)).bits != bits ||
              T(std::nextafter(middle, INFINITY)).bits != bits + 1;
  }
  CHECK(faults == 0);
  CHECK(std::isinf(value_of(infinity)));
  CHECK(std::isnan(static_cast<float>(T(NAN))));
}

TEST_CASE("16-bit floats have the standard bits") {
  CHECK((Float16(1).bits == 0x3C00 && Float16(65504).bits == 0x7BFF &&
         Float16(65520).bits == 0x7C00));
  CHECK((Float16(0x1p-24F).bits == 1 && BFloat16(1).bits == 0x3F80));
}

}  // namespace stretto::testing
