#include "core/memory/host_copy.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/check.h"
#include "core/memory/storage.h"
#include "core/memory/strided_loop.h"
#include "stretto/core/kernels/backend.h"

namespace stretto {
namespace {

template <class Visit>
void with_element_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean: return visit(bool{});
    case DType::uint8: return visit(uint8_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && OneOf<To, uint8_t, int32_t, int64_t>) {
    // C++ leaves conversions out of range undefined; these wrap, as PyTorch's do on x86.
    const bool fits = std::abs(value) < 0x1p63;
    return static_cast<To>(fits ? static_cast<int64_t>(value)
                                : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

void host_copy(const Tensor& source, const Tensor& destination, int64_t begin, int64_t end) {
  const StridedLoop loop(destination, source);
  const int64_t to_step = loop.steps()[0];
  const int64_t from_step = loop.steps()[1];
  with_element_type(destination.dtype(), [&]<class To>(To) {
    with_element_type(source.dtype(), [&]<class From>(From) {
      To* to = destination.mutable_data<To>();
      const From* from = source.data<From>();
      loop.for_each_run(begin, end, [&](const auto& at, int64_t length) {
        To* first = to + at[0];
        const From* values = from + at[1];
        if (to_step == 1 && from_step == 0) {
          std::fill_n(first, length, convert<To>(*values));
        } else if (to_step != 1 || from_step != 1) {
          for (int64_t i = 0; i < length; ++i)
            first[i * to_step] = convert<To>(values[i * from_step]);
        } else if constexpr (std::is_same_v<To, From>) {
          std::memmove(first, values, length * sizeof(To));
        } else {
          std::transform(values, values + length, first, convert<To, From>);
        }
      });
    });
  });
}

void host_copy(const Tensor& source, const Tensor& destination) {
  host_copy(source, destination, 0, destination.numel());
}

Tensor fetch_to_host(const Tensor& x) {
  if (x.device().is_cpu()) return x;
  Backend& backend = *x.storage()->backend();
  const int64_t bytes = views::extent(x.shape(), x.strides()) * size_of(x.dtype());
  return {backend.download(x.raw_data(), bytes, backend.current_stream(x.device()))->wait(),
          x.dtype(), x.shape(), x.strides()};
}

}  // namespace stretto
