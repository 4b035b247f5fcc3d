#include "stretto/runtime/interop.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "autograd/evaluation.h"
#include "runtime/src/dlpack_versioned.h"
#include "stretto/optim/optimizer.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

/// A producer's tensor over six floats, which counts the calls of its deleter.
struct Foreign {
  std::array<float, 6> values{0, 1, 2, 3, 4, 5};
  std::array<int64_t, 2> shape{2, 3};
  std::array<int64_t, 2> strides{1, 2};
  int deletions = 0;
  DLManagedTensor managed{
      {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0},
      this,
      [](DLManagedTensor* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; }};
};

/// A read-only copy that ends where the mapped memory does, and is aligned no more than that
/// allows.
Tensor at_the_edge(const Tensor& x) {
  const Tensor packed = contiguous(x, x.dim() == 4 ? Layout::channels_last : Layout::contiguous);
  const int64_t page = getpagesize();
  const int64_t bytes = packed.numel() * size_of(x.dtype());
  const int64_t usable = (bytes + page - 1) / page * page;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::copy_n(static_cast<const std::byte*>(packed.raw_data()), bytes, pages + usable - bytes);
  mprotect(pages, usable, PROT_READ);
  mprotect(pages + usable, page, PROT_NONE);
  return from_memory(
      static_cast<const void*>(pages + usable - bytes), x.dtype(), x.shape(),
      {.strides = packed.strides(), .deleter = [=] { munmap(pages, usable + page); }});
}

}  // namespace

TEST_CASE("a tensor over the host's memory shares it, and calls the deleter after its last view") {
  Floats values{1, 2, 3, 4, 5, 6};
  int deletions = 0;
  Tensor whole = from_memory(values.data(), {2, 3}, {.deleter = [&] { ++deletions; }});
  CHECK(whole.raw_data() == values.data());
  Tensor row = select(whole, 0, 1);
  whole = {};
  row *= 2;
  values[3] = -1;
  CHECK(row.to_vector() == Floats{-1, 10, 12});
  CHECK(values[5] == 12);
  CHECK(deletions == 0);
  row = {};
  CHECK(deletions == 1);
  CHECK(from_memory(values.data(), {3, 2}, {.strides = Shape{1, 3}}).to_vector() ==
        Floats{1, -1, 2, 10, 3, 12});
}

TEST_CASE("memory that cannot be a tensor is refused, and stays the caller's") {
  Floats values(8);
  int deletions = 0;
  const auto with = [&](std::optional<Shape> strides) {
    return MemoryOptions{.strides = strides, .deleter = [&] { ++deletions; }};
  };
  CHECK_REFUSED(from_memory(static_cast<float*>(nullptr), {2}, with({})), "from_memory", "null");
  CHECK_REFUSED(from_memory(values.data(), {2, 2}, with(Shape{1})), "[2, 2]", "strides [1]");
  CHECK_REFUSED(from_memory(values.data(), {2}, with(Shape{-1})), "negative");
  CHECK_REFUSED(from_memory(values.data(), {2}, with(Shape{INT64_MAX / 2})), "too large");
  CHECK_REFUSED(from_memory(values.data(), {-2}, with({})), "-2");
  CHECK_REFUSED(
      from_memory(reinterpret_cast<char*>(values.data()) + 1, DType::float32, {2}, with({})),
      "not aligned", "float32");
  CHECK(deletions == 0);
  CHECK(from_memory(static_cast<float*>(nullptr), {0, 3}).numel() == 0);
}

TEST_CASE("constant memory can be read and trained from, but not changed") {
  const Floats values{1, 2};
  const Tensor x = from_memory(values.data(), {2});
  CHECK_FAILS(fill_(x, 0), "read-only");
  CHECK_REFUSED(to_dlpack(x), "read-only");
  const auto optimizer = optim::sgd({x.set_requires_grad()}, {.lr = 1});
  sum(x).backward();
  optimizer->step();
  CHECK(x.to_vector() == Floats{0, 1});
  CHECK(values == Floats{1, 2});
}

TEST_CASE("no kernel reads past the host's memory, writes to an input, or needs more alignment") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const OpCase& op : builtin_cases()) {
      INFO(op.name());
      const Tensors values = op.make_inputs();
      check_agreement(evaluate(op, values, dtype, at_the_edge),
                      evaluate(op, values, dtype, channels_last),
                      dtype == DType::float32 ? 1e-5 : 0x1p-6);
    }
  }
}

TEST_CASE("DLPack carries every type and layout both ways, without a copy") {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64,
                            DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    const Tensor x = slice(channels_last(to(pattern({2, 3, 4, 5}, 0, 0, 9), dtype)), 2, 1, 4, 2);
    const Tensor back = from_dlpack(to_dlpack(x));
    CHECK(back.raw_data() == x.raw_data());
    CHECK((back.dtype() == dtype && back.strides() == x.strides()));
    CHECK(back.to_vector() == x.to_vector());
  }
  CHECK(from_dlpack(to_dlpack(full({}, 3))).item() == 3);
  CHECK(from_dlpack(to_dlpack(zeros({0, 2}))).shape() == Shape{0, 2});
}

TEST_CASE("versioned DLPack keeps a tensor read-only, and a later major version is refused") {
  const Floats values{1, 2};
  const Tensor back = from_dlpack(to_dlpack_versioned(from_memory(values.data(), {2})));
  CHECK(back.raw_data() == values.data());
  CHECK_FAILS(fill_(back, 0), "read-only");
  DLManagedTensorVersioned* future = to_dlpack_versioned(ones({2}));
  future->version.major = 2;
  CHECK_REFUSED(from_dlpack(future), "DLPack 2.0");
  future->deleter(future);
}

TEST_CASE("an in-place change reads first what it overwrites, even through another wrapping") {
  Floats values{1, 2, 3, 4};
  const Tensor later = from_memory(values.data() + 1, {3});
  later += from_memory(values.data(), {3});
  CHECK(values == Floats{1, 3, 5, 7});
  const Tensor square = from_memory(values.data(), {2, 2});
  copy_(square, from_dlpack(to_dlpack(transpose(square, 0, 1))));
  CHECK(values == Floats{1, 5, 3, 7});
}

TEST_CASE("a producer's strides, offset and deleter are honoured") {
  Foreign foreign;
  CHECK(from_dlpack(&foreign.managed).to_vector() == Floats{0, 1, 2, 3, 4, 5});
  CHECK(foreign.deletions == 1);
  foreign.shape = {2, 2};
  foreign.managed.dl_tensor.strides = foreign.strides.data();
  foreign.managed.dl_tensor.byte_offset = 2 * sizeof(float);
  foreign.managed.deleter = nullptr;
  CHECK(from_dlpack(&foreign.managed).to_vector() == Floats{2, 4, 3, 5});
}

TEST_CASE("an unsupported DLPack tensor says why, and is not deleted") {
  const auto refusal = [](const std::function<void(DLTensor&)>& spoil) {
    Foreign foreign;
    spoil(foreign.managed.dl_tensor);
    const std::string message = message_of<UsageError>([&] { from_dlpack(&foreign.managed); });
    CHECK(foreign.deletions == 0);
    return message;
  };
  std::array<int64_t, 2> backwards{-3, 1};
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.dtype = {kDLInt, 16, 1}; }), "from_dlpack", "int16",
                 "convert");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.dtype = {kDLComplex, 64, 1}; }), "complex64");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.dtype = {10, 8, 1}; }), "code 10 with 8 bits");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.dtype.lanes = 4; }), "4 lanes");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.device.device_type = kDLMetal; }), "type 8");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.device = {kDLCUDA, 63}; }), "cannot use gpu:63");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.ndim = 9; }), "9 dimensions");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.byte_offset = 1; }), "not aligned");
  CHECK_MENTIONS(refusal([](DLTensor& x) { x.data = nullptr; }), "null");
  CHECK_MENTIONS(refusal([&](DLTensor& x) { x.strides = backwards.data(); }), "negative");
  CHECK_REFUSED(from_dlpack(static_cast<DLManagedTensor*>(nullptr)), "null");
}

TEST_CASE("an exported parameter stays shared under an optimizer") {
  const Tensor parameter = zeros({2}).set_requires_grad();
  const Tensor outside = from_dlpack(to_dlpack(parameter));
  sum(parameter).backward();
  optim::sgd({parameter}, {.lr = 1})->step();
  CHECK(outside.to_vector() == Floats{-1, -1});
}

}  // namespace stretto::testing
