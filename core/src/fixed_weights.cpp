#include "core/fixed_weights.h"

#include <algorithm>
#include <mutex>

#include "core/memory/host_source.h"

namespace stretto {

FixedWeights::FixedWeights(const Tensors& tensors) : tensors_(tensors) {
  for (const Tensor& x : tensors) storages_.insert(x.storage().get());
}

bool FixedWeights::hold(std::span<const Tensor> tensors) {
  return active != nullptr && std::ranges::all_of(tensors, [](const Tensor& x) {
           return !x.defined() ||
                  (x.dtype() == DType::float32 && active->storages_.contains(x.storage().get()));
         });
}

Tensor FixedWeights::packed(std::span<const Tensor> tensors, int64_t form,
                            const std::function<Tensor()>& pack) {
  std::vector<int64_t> key;
  key.reserve(32);
  key.push_back(form);
  key.insert(key.end(), tensors[0].shape().begin(), tensors[0].shape().end());
  key.insert(key.end(), tensors[0].strides().begin(), tensors[0].strides().end());
  uint64_t versions = 0;  // They only rise, so the sum changes with any.
  for (const Tensor& x : tensors) {
    key.push_back(x.defined() ? reinterpret_cast<intptr_t>(x.raw_data()) : 0);
    versions += x.defined() ? x.storage()->version() : 0;
  }
  {
    const std::shared_lock reading(mutex_);
    const auto found = entries_.find(key);
    if (found != entries_.end() && found->second.versions == versions) return found->second.packed;
  }
  const HostSourceScope lasting(nullptr);
  const Scope plain(nullptr);
  Tensor fresh = pack();
  const std::scoped_lock writing(mutex_);
  entries_[key] = {versions, fresh};
  return fresh;
}

}  // namespace stretto
