#include "families.h"
#include "kernels/map.cuh"

namespace stretto::cuda {
namespace {

using namespace kernels;

/// Reads any type as To, one element at a time.
template <class To>
struct ConvertingSource {
  static constexpr int widest = 1;

  explicit ConvertingSource(const Tensor& x) : elements(AnyElements::reading(x)) {}

  template <int Width>
  __device__ Pack<To, 1> read(int64_t offset, int64_t /*step*/) const {
    return {{elements.get<To>(offset)}};
  }

  AnyElements elements;
};

/// Reads nothing.
struct NoSource {
  static constexpr int widest = 8;

  explicit NoSource(const Tensor& /*x*/) {}

  template <int Width>
  __device__ Pack<bool, Width> read(int64_t /*offset*/, int64_t /*step*/) const {
    return {};
  }
};

template <class T>
struct Constant {
  template <int Width>
  __device__ Pack<T, Width> operator()(const Pack<bool, Width>& /*nothing*/) const {
    return make_pack<Width>([this](int) { return value; });
  }

  T value;
};

struct Identity {
  template <class Values>
  __device__ Values operator()(const Values& values) const {
    return values;
  }
};

struct Choice {
  template <class Conditions, class Values>
  __device__ Values operator()(const Conditions& conditions, const Values& if_true,
                               const Values& if_false) const {
    return lanewise([](bool condition, auto a, auto b) { return condition ? a : b; }, conditions,
                    if_true, if_false);
  }
};

template <class To, class From>
void copy_as(const Copy& k, Stream stream) {
  map<To, From>(k, stream, Identity{}, k.output, k.input);
}

void where(const Where& k, Stream stream) {
  with_bits(k.output.dtype(), [&]<class T>(T) {
    map<T, Source<bool>, Source<T>, Source<T>>(k, stream, Choice{}, k.output, k.condition,
                                               k.if_true, k.if_false);
  });
}

}  // namespace

void fill(const Fill& k, Stream stream) {
  with_type(k.output.dtype(), [&]<class T>(T) {
    map<T, NoSource>(k, stream, Constant<T>{convert<T>(k.value)}, k.output, k.output);
  });
}

void copy(const Copy& k, Stream stream) {
  const DType from = k.input.dtype();
  const DType to = k.output.dtype();
  if (from == to) return with_bits(to, [&]<class T>(T) { copy_as<T, Source<T>>(k, stream); });
  // The conversions of mixed precision have kernels of their own.
  if (from == DType::float32 && to == DType::float16)
    return copy_as<__half, Source<float>>(k, stream);
  if (from == DType::float32 && to == DType::bfloat16)
    return copy_as<__nv_bfloat16, Source<float>>(k, stream);
  if (from == DType::float16 && to == DType::float32)
    return copy_as<float, Source<__half>>(k, stream);
  if (from == DType::bfloat16 && to == DType::float32)
    return copy_as<float, Source<__nv_bfloat16>>(k, stream);
  with_type(to, [&]<class T>(T) { copy_as<T, ConvertingSource<T>>(k, stream); });
}

cudaError_t probe_kernels() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(
      &attributes, reinterpret_cast<const void*>(map_kernel<1, Constant<float>, float, NoSource>));
}

void add_copies(Table& table) {
  add(table, fill);
  add(table, copy);
  add(table, where);
}

}  // namespace stretto::cuda
