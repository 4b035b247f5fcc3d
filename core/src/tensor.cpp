#include "stretto/core/tensor.h"

#include <algorithm>
#include <utility>

#include "core/active_trace.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/memory/host_copy.h"
#include "core/memory/pager.h"
#include "core/memory/storage.h"
#include "core/memory/storage_watch.h"
#include "core/memory/views.h"
#include "core/tape_link.h"

namespace stretto {
namespace {

void check_has_values(const Tensor& x) {
  require(!is_placeholder(x),
          "a {} tensor of shape {} was made while tracing, or by a compiled call that failed, and "
          "has no values",
          x.dtype(), x.shape());
}

void check_own(const Deferral* deferral, const Shape& shape) {
  require(deferral == Deferral::active(),
          "compile: a tensor of shape {} is not yet computed, and is used by another thread, or by "
          "an operation that does not have it among its inputs",
          shape);
}

}  // namespace

struct Tensor::Impl {
  std::shared_ptr<Storage> storage;
  Shape shape;
  Shape strides;
  int64_t offset = 0;
  int64_t numel = 0;
  DType dtype{};
  uint32_t assignments = 0;  // Of its storage, when `link` was last known to be right.
  TapeLink link{};
  Deferral* deferral = nullptr;  // That which has yet to compute it.
  int deferred_number = -1;
};

Tensor::Tensor(std::shared_ptr<Storage> storage, DType dtype, const Shape& shape,
               const Shape& strides, int64_t offset) {
  require(storage != nullptr, "Tensor: the storage is null");
  require(shape.size() == strides.size(), "Tensor: shape {} does not go with strides {}", shape,
          strides);
  const int64_t capacity = storage->bytes() / size_of(dtype);
  require(offset >= 0 && views::extent(shape, strides) <= capacity - offset,
          "Tensor: shape {} with strides {} at offset {} does not fit in {} elements", shape,
          strides, offset, capacity);
  const uint32_t assignments = storage->recorded_assignments;
  impl_ = std::make_shared<Impl>(
      Impl{std::move(storage), shape, strides, offset, shape.numel(), dtype, assignments});
}

Tensor Tensor::on_host(const Shape& shape, DType dtype, Layout layout) {
  return {allocate_host(shape.numel() * size_of(dtype)), dtype, shape, strides_for(shape, layout)};
}

Tensor::Impl& Tensor::impl() const {
  require(defined(), "an undefined tensor was used");
  return *impl_;
}

Tensor::Impl& Tensor::computed() const {
  return impl().deferral == nullptr ? *impl_ : settled("needs the memory or the gradient of");
}

Tensor::Impl& Tensor::settled(const char* action, const SourceLine* caller) const {
  Impl& self = impl();
  Deferral* deferral = Deferral::active();
  if (self.deferral != nullptr) check_own(self.deferral, self.shape);
  if (deferral != nullptr && (self.deferral != nullptr || deferral->uses(*self.storage))) {
    const std::string place =
        caller != nullptr ? fmt::format("{}:{}", caller->file, caller->line) : "the function";
    deferral->catch_up(fmt::format("{} {} a tensor", place, action));
  }
  return self;
}

const Shape& Tensor::shape() const { return impl().shape; }
const Shape& Tensor::strides() const { return computed().strides; }
int64_t Tensor::size(int dim) const { return shape()[wrap_dim("size", dim, shape())]; }
int64_t Tensor::stride(int dim) const { return strides()[wrap_dim("stride", dim, shape())]; }
int64_t Tensor::numel() const { return impl().numel; }
int64_t Tensor::offset() const { return computed().offset; }
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device(); }
const std::shared_ptr<Storage>& Tensor::storage() const { return computed().storage; }

bool Tensor::is_contiguous(Layout layout) const {
  return views::same_strides(shape(), strides(), strides_for(shape(), layout));
}

const void* Tensor::raw_data(SourceLine caller) const {
  if (active_trace != nullptr) active_trace->refuse_read(*this, caller);
  settled("reads the values of", &caller);
  check_has_values(*this);
  if (storage()->pager) storage()->pager->touch(storage(), false);
  if (storage_watcher != nullptr) (*storage_watcher)(storage());
  return storage()->data() + offset() * size_of(dtype());
}

void* Tensor::mutable_raw_data() const {
  settled("writes to");
  check_has_values(*this);
  require(!storage()->is_read_only(),
          "a tensor of shape {} lies in read-only memory, and cannot be changed; clone it",
          shape());
  if (storage()->pager) storage()->pager->touch(storage(), true);
  if (storage_watcher != nullptr) (*storage_watcher)(storage());
  return storage()->mutable_data() + offset() * size_of(dtype());
}

void Tensor::expect(DType dtype) const {
  require(dtype == this->dtype(), "data: the tensor holds {}, not {}", this->dtype(), dtype);
}

void Tensor::read(DType dtype, void* values, int64_t count, SourceLine caller) const {
  if (active_trace != nullptr) active_trace->refuse_read(*this, caller);
  settled("reads the values of", &caller);
  require(numel() == count, "item: a tensor of shape {} is not a single value", shape());
  const auto borrowed = std::make_shared<Storage>(values, count * size_of(dtype), nullptr);
  host_copy(fetch_to_host(*this), Tensor(borrowed, dtype, shape(), strides_for(shape())));
}

bool Tensor::requires_grad() const { return impl().link.requires_grad; }

Tensor Tensor::set_requires_grad(bool wanted) const {
  settled("calls set_requires_grad on");
  require(!impl_->link.vertex || impl_->link.vertex->is_leaf(),
          "set_requires_grad: the tensor is the result of a recorded operation; detach() it first");
  require(!wanted || is_floating(dtype()), "set_requires_grad: a {} tensor has no gradient",
          dtype());
  impl_->link.requires_grad = wanted;
  return *this;
}

Tensor Tensor::grad() const {
  const TapeLink& link = computed().link;
  return link.vertex ? link.vertex->grad(link.output) : Tensor();
}

void Tensor::clear_grad() const {
  const TapeLink& link = computed().link;
  if (link.vertex) link.vertex->clear_grad(link.output);
}

Tensor Tensor::detach() const {
  if (active_trace != nullptr) return active_trace->detach(*this);
  if (impl().deferral == nullptr) return views::restride(*this, shape(), strides());
  check_own(impl_->deferral, shape());
  return impl_->deferral->detach(*this);
}

void Tensor::set_data(const Tensor& other) const {
  require(active_trace == nullptr,
          "trace: set_data changes a tensor in place, which a Program cannot do");
  require(shape() == other.shape(), "set_data: shape {} cannot replace {}", other.shape(), shape());
  settled("calls set_data on");
  const std::shared_ptr<Pager> pager = impl_->storage->pager;
  impl_->storage = other.storage();
  impl_->strides = other.strides();
  impl_->offset = other.offset();
  impl_->dtype = other.dtype();
  impl_->assignments = other.storage()->recorded_assignments;
  if (pager && !is_paged(*this)) pager->follow(*this);
}

TapeLink& TapeLink::of(const Tensor& x) { return x.computed().link; }
bool TapeLink::is_only_handle(const Tensor& x) { return x.impl_.use_count() == 1; }

void TapeLink::assign(const Tensor& x, const Tensor& result) {
  x.impl().link = result.impl().link;
  x.impl_->assignments = ++x.storage()->recorded_assignments;
}

bool TapeLink::is_outdated(const Tensor& x) {
  const Tensor::Impl& impl = x.impl();
  if (impl.assignments == impl.storage->recorded_assignments) return false;
  // What asked for a gradient gets it whatever its values have become.
  return !impl.link.requires_grad || (impl.link.vertex && !impl.link.vertex->is_leaf());
}

bool Deferral::is_deferred(const Tensor& x) { return x.impl().deferral != nullptr; }

Tensor Deferral::new_deferred(const Shape& shape, DType dtype, Device device, bool requires_grad,
                              int number) {
  Tensor x = placeholder(shape, dtype, device);
  x.impl_->link.requires_grad = requires_grad;
  x.impl_->deferral = this;
  x.impl_->deferred_number = number;
  return x;
}

int Deferral::number_of(const Tensor& x) const {
  const Tensor::Impl& impl = x.impl();
  if (impl.deferral != nullptr && impl.deferral != this) check_own(impl.deferral, impl.shape);
  return impl.deferral != nullptr ? impl.deferred_number : -1;
}

void Deferral::resolve(const Tensor& deferred, const Tensor& result) {
  if (result.defined()) *deferred.impl_ = *result.impl_;
  deferred.impl_->deferral = nullptr;
}

Tensor placeholder(const Shape& shape, DType dtype, Device device) {
  // Never 0 bytes, which a real storage without memory has.
  const int64_t bytes = std::max<int64_t>(shape.numel(), 1) * size_of(dtype);
  return {std::make_shared<Storage>(nullptr, bytes, nullptr, device), dtype, shape,
          strides_for(shape)};
}

bool is_placeholder(const Tensor& x) {
  const Storage& storage = *x.storage();
  return storage.data() == nullptr && storage.bytes() > 0 && !storage.pager;
}

template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  require(shape.numel() == std::ssize(values), "tensor: {} values do not fill shape {}",
          values.size(), shape);
  Tensor result = Tensor::on_host(shape, dtype_of<T>());
  std::copy(values.begin(), values.end(), result.mutable_data<T>());
  return result;
}

template Tensor tensor(const std::vector<bool>&, const Shape&);
template Tensor tensor(const std::vector<uint8_t>&, const Shape&);
template Tensor tensor(const std::vector<int32_t>&, const Shape&);
template Tensor tensor(const std::vector<int64_t>&, const Shape&);
template Tensor tensor(const std::vector<Float16>&, const Shape&);
template Tensor tensor(const std::vector<BFloat16>&, const Shape&);
template Tensor tensor(const std::vector<float>&, const Shape&);
template Tensor tensor(const std::vector<double>&, const Shape&);

Tensor detail::from_rows(const Tensors& rows) {
  Shape shape = rows.at(0).shape();
  shape.insert(0, std::ssize(rows));
  Tensor result = Tensor::on_host(shape, rows[0].dtype());
  const TraceScope untraced(nullptr);  // To a trace, a literal is a constant.
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    require(rows[i].shape() == rows[0].shape(), "tensor: row {} has shape {}, and row 0 {}", i,
            rows[i].shape(), rows[0].shape());
    host_copy(rows[i], views::select(result, 0, i));
  }
  return result;
}

}  // namespace stretto
