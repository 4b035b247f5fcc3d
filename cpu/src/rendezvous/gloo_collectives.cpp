#include "rendezvous/gloo_collectives.h"

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>

#include <algorithm>
#include <type_traits>
#include <vector>

namespace stretto::cpu::rendezvous {
namespace {

using Mesh = std::shared_ptr<gloo::Context>;

// Up to this size, one message to each rank is faster than Gloo's ring.
constexpr size_t most_bytes_to_all = 4 << 10;

template <class T>
void combine(ReduceBy op, T* result, const T* a, const T* b, size_t count) {
  using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  const auto by = [&](auto function) {
    std::transform(a, a + count, b, result, [&](T x, T y) {
      return static_cast<T>(function(static_cast<Wide>(x), static_cast<Wide>(y)));
    });
  };
  if (op == ReduceBy::sum) by([](Wide x, Wide y) { return x + y; });
  if (op == ReduceBy::min) by([](Wide x, Wide y) { return std::min(x, y); });
  if (op == ReduceBy::max) by([](Wide x, Wide y) { return std::max(x, y); });
}

/// Of one part from each rank, in their order.
template <class T>
void combine_parts(ReduceBy op, T* result, const T* parts, size_t count, int ranks) {
  if (ranks == 1) std::copy_n(parts, count, result);
  for (int rank = 1; rank < ranks; ++rank)
    combine(op, result, rank == 1 ? parts : result, parts + rank * count, count);
}

void exchange_parts(const Mesh& mesh, const void* sent, void* received, size_t bytes) {
  gloo::AlltoallOptions options(mesh);
  options.setInput(static_cast<char*>(const_cast<void*>(sent)), bytes * mesh->size);
  options.setOutput(static_cast<char*>(received), bytes * mesh->size);
  gloo::alltoall(options);
}

void gather_bytes(const Mesh& mesh, const void* sent, void* received, size_t bytes) {
  if (bytes <= most_bytes_to_all) {
    std::string copies;
    for (int rank = 0; rank < mesh->size; ++rank)
      copies.append(static_cast<const char*>(sent), bytes);
    return exchange_parts(mesh, copies.data(), received, bytes);
  }
  gloo::AllgatherOptions options(mesh);
  options.setInput(static_cast<char*>(const_cast<void*>(sent)), bytes);
  options.setOutput(static_cast<char*>(received), bytes * mesh->size);
  gloo::allgather(options);
}

template <class T>
void reduce_on_all(const Mesh& mesh, ReduceBy op, T* values, size_t count) {
  if (count * sizeof(T) <= most_bytes_to_all) {
    std::vector<T> all(count * mesh->size);
    gather_bytes(mesh, values, all.data(), count * sizeof(T));
    return combine_parts(op, values, all.data(), count, mesh->size);
  }
  gloo::AllreduceOptions options(mesh);
  options.setOutput(values, count);
  options.setReduceFunction([op](void* result, const void* a, const void* b, size_t size) {
    combine(op, static_cast<T*>(result), static_cast<const T*>(a), static_cast<const T*>(b), size);
  });
  gloo::allreduce(options);
}

template <class T>
std::function<void()> prepare_for(const Collective& collective, const Mesh& mesh) {
  using Kind = Collective::Kind;
  const Kind kind = collective.kind;
  const ReduceBy op = collective.op;
  const int root = collective.root;
  const auto count =
      static_cast<size_t>(std::min(collective.input.numel(), collective.output.numel()));
  const auto* sent = static_cast<const T*>(collective.input.raw_data());
  const bool only_sends = kind == (mesh->rank == root ? Kind::broadcast : Kind::reduce);
  T* received =
      only_sends ? const_cast<T*>(sent) : static_cast<T*>(collective.output.mutable_raw_data());
  const bool needs_room = kind == Kind::reduce_scatter || (kind == Kind::reduce && only_sends);
  const Tensor room =
      Tensor::on_host({needs_room ? collective.input.numel() : 0}, collective.input.dtype());
  T* spare = static_cast<T*>(room.mutable_raw_data());

  return [=, kept = std::pair(collective, room)] {
    if (kind == Kind::all_gather) {
      gather_bytes(mesh, sent, received, count * sizeof(T));
    } else if (kind == Kind::reduce_scatter) {
      exchange_parts(mesh, sent, spare, count * sizeof(T));
      combine_parts(op, received, spare, count, mesh->size);
    } else if (kind == Kind::broadcast) {
      gloo::BroadcastOptions options(mesh);
      options.setOutput(received, count);
      options.setRoot(root);
      gloo::broadcast(options);
    } else {
      if (only_sends) std::copy_n(sent, count, spare);
      reduce_on_all(mesh, op, only_sends ? spare : received, count);
    }
  };
}

}  // namespace

std::function<void()> prepare(const Collective& collective, const Mesh& ranks) {
  switch (collective.input.dtype()) {
    case DType::int32: return prepare_for<int32_t>(collective, ranks);
    case DType::int64: return prepare_for<int64_t>(collective, ranks);
    case DType::float16: return prepare_for<Float16>(collective, ranks);
    case DType::bfloat16: return prepare_for<BFloat16>(collective, ranks);
    case DType::float32: return prepare_for<float>(collective, ranks);
    case DType::float64: return prepare_for<double>(collective, ranks);
    default: return prepare_for<uint8_t>(collective, ranks);
  }
}

}  // namespace stretto::cpu::rendezvous
