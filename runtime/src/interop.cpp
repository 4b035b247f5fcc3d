#include "stretto/runtime/interop.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/check.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "dlpack_versioned.h"
#include "stretto/runtime/launch.h"

namespace stretto {
namespace {

constexpr uint64_t read_only_flag = 1;
constexpr uint8_t bool_code = 6;  // kDLBool, which DLPack has had since 0.8.

// In the order of DType.
constexpr std::array<uint8_t, 8> type_codes{bool_code, kDLUInt,   kDLInt,   kDLInt,
                                            kDLFloat,  kDLBfloat, kDLFloat, kDLFloat};

DLDataType dlpack_type(DType dtype) {
  return {type_codes.at(static_cast<size_t>(dtype)), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_for(DLDataType type) {
  require<UsageError>(type.lanes == 1, "its elements are vectors of {} lanes", type.lanes);
  for (size_t i = 0; i < type_codes.size(); ++i) {
    const DLDataType own = dlpack_type(static_cast<DType>(i));
    if (own.code == type.code && own.bits == type.bits) return static_cast<DType>(i);
  }
  constexpr std::array kinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  fail<UsageError>(
      "its type is {}; convert it to bool, uint8, int32, int64, float16, bfloat16, float32 or "
      "float64",
      type.code < kinds.size() ? fmt::format("{}{}", kinds.at(type.code), type.bits)
                               : fmt::format("code {} with {} bits", type.code, type.bits));
}

Device device_for(const DLDevice& device) {
  // As a number, since a later DLPack has values that this one's enum cannot hold.
  const auto type = std::bit_cast<std::array<int32_t, 2>>(device)[0];
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  require<UsageError>(type == kDLCUDA || type == kDLCUDAManaged,
                      "it is on a device of type {}, and not on the CPU or a CUDA GPU", type);
  return Device::gpu(device.device_id);
}

/// The host may hand the memory out again at once, so nothing may still be queued on it.
void wait_for_users(Stream first) try {
  Backend& backend = backend_for(first.device);
  for (const Stream stream : {first, current_stream(first.device)}) backend.synchronize(stream);
} catch (const Error& error) {
  warn("while giving back the host program's memory: {}", error.what());
}

Tensor wrap(void* data, DType dtype, const Shape& shape, MemoryOptions options) {
  const Shape strides = options.strides.value_or(strides_for(shape));
  require<UsageError>(strides.size() == shape.size(), "shape {} does not go with strides {}", shape,
                      strides);
  require<UsageError>(std::ranges::none_of(strides, [](int64_t stride) { return stride < 0; }),
                      "its strides {} are negative; make it contiguous first", strides);
  const int64_t extent = views::extent(shape, strides);
  require<UsageError>(extent <= INT64_MAX / size_of(dtype), "shape {} with strides {} is too large",
                      shape, strides);
  require<UsageError>(data != nullptr || extent == 0, "the pointer to its elements is null");
  require<UsageError>(reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0,
                      "its address {} is not aligned for {}", fmt::ptr(data), dtype);

  const Device device = options.device;
  Backend& backend = backend_for(device);
  std::function<void(void*)> release;
  if (options.deleter) {
    release = [deleter = std::move(options.deleter), stream = current_stream(device)](void*) {
      if (!stream.device.is_cpu()) wait_for_users(stream);
      deleter();
    };
  }
  auto storage = std::make_shared<Storage>(data, extent * size_of(dtype), std::move(release),
                                           device, device.is_cpu() ? nullptr : &backend);
  storage->mark_borrowed();
  return {std::move(storage), dtype, shape, strides};
}

template <class Managed>
Tensor take_over(Managed* managed) try {
  require<UsageError>(managed != nullptr, "the pointer is null");
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    require<UsageError>(managed->version.major == 1, "it is of DLPack {}.{}, and not of 1.x",
                        managed->version.major, managed->version.minor);
  }
  const DLTensor& given = managed->dl_tensor;
  require<UsageError>(given.ndim >= 0 && given.ndim <= Shape::max_rank,
                      "it has {} dimensions, and the limit is {}", given.ndim, Shape::max_rank);
  require<UsageError>(given.ndim == 0 || given.shape != nullptr, "its shape is null");
  const Shape shape(std::span(given.shape, given.ndim));
  MemoryOptions options{.device = device_for(given.device), .deleter = [managed] {
                          if (managed->deleter != nullptr) managed->deleter(managed);
                        }};
  if (given.strides != nullptr && shape.numel() > 0) {
    Shape strides(std::span(given.strides, given.ndim));
    // Such a stride is never used, and producers leave anything there.
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1 && strides[dim] < 0) strides[dim] = 1;
    }
    options.strides = strides;
  }
  auto* data = static_cast<std::byte*>(given.data);
  return wrap(data != nullptr ? data + given.byte_offset : data, dtype_for(given.dtype), shape,
              std::move(options));
} catch (const Error& error) {
  fail<UsageError>("from_dlpack: cannot take this tensor: {}", error.what());
}

template <class Managed>
Managed* hand_over(const Tensor& x) {
  struct Exported {
    Managed managed;
    Shape shape;
    Shape strides;
    std::shared_ptr<void> memory;
  };
  x.storage()->mark_lent();
  auto* exported = new Exported{{}, x.shape(), x.strides(), x.storage()->hold()};
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = x.numel() > 0 ? const_cast<void*>(x.raw_data()) : nullptr,
                       .device = {x.device().is_cpu() ? kDLCPU : kDLCUDA, x.device().index},
                       .ndim = x.dim(),
                       .dtype = dlpack_type(x.dtype()),
                       .shape = &exported->shape[0],
                       .strides = &exported->strides[0],
                       .byte_offset = 0};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  return &managed;
}

}  // namespace

Tensor from_memory(void* data, DType dtype, const Shape& shape, MemoryOptions options) try {
  return wrap(data, dtype, shape, std::move(options));
} catch (const Error& error) {
  fail<UsageError>("from_memory: {}", error.what());
}

Tensor from_memory(const void* data, DType dtype, const Shape& shape, MemoryOptions options) {
  Tensor x = from_memory(const_cast<void*>(data), dtype, shape, std::move(options));
  x.storage()->make_read_only();
  return x;
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  Tensor x = take_over(managed);
  if ((managed->flags & read_only_flag) != 0) x.storage()->make_read_only();
  return x;
}

Tensor from_dlpack(DLManagedTensor* managed) { return take_over(managed); }

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x) {
  auto* managed = hand_over<DLManagedTensorVersioned>(x);
  managed->version = {1, 0};
  managed->flags = x.storage()->is_read_only() ? read_only_flag : 0;
  return managed;
}

DLManagedTensor* to_dlpack(const Tensor& x) {
  require<UsageError>(!x.storage()->is_read_only(),
                      "to_dlpack: the tensor is read-only; clone it, or use to_dlpack_versioned");
  return hand_over<DLManagedTensor>(x);
}

}  // namespace stretto
