#include "convolution/kept_weights.h"

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "core/memory/pager.h"
#include "core/memory/storage.h"
#include "threads.h"

namespace stretto::cpu::convolution {
namespace {

bool are_equal(const std::byte* left, const std::byte* right, int64_t bytes) {
  std::atomic<bool> differ = false;
  parallel_parts(bytes, parts_for(bytes / 2, 1), [&](int /*part*/, int64_t begin, int64_t end) {
    if (std::memcmp(left + begin, right + begin, end - begin) != 0) differ = true;
  });
  return !differ;
}

class Kept {
 public:
  Kept(const Tensor& weight, int64_t positions, simd::Scratch packed)
      : packed(std::move(packed)),
        owner_(weight.storage()),
        dtype_(weight.dtype()),
        shape_(weight.shape()),
        strides_(weight.strides()),
        positions_(positions),
        values_(allocate_host(weight.numel() * size_of(dtype_))) {
    std::memcpy(values_->mutable_data(), weight.raw_data(), values_->bytes());
  }

  bool is_orphan() const { return owner_.expired(); }

  bool serves(const Tensor& weight, int64_t positions) const {
    return !is_orphan() && weight.dtype() == dtype_ && weight.shape() == shape_ &&
           weight.strides() == strides_ && positions == positions_ &&
           are_equal(static_cast<const std::byte*>(weight.raw_data()), values_->data(),
                     values_->bytes());
  }

  simd::Scratch packed;

 private:
  std::weak_ptr<Storage> owner_;
  DType dtype_;
  Shape shape_;
  Shape strides_;
  int64_t positions_;  // This tells the lowerings apart.
  std::shared_ptr<Storage> values_;
};

/// By the weights' address.
class WeightCache {
 public:
  std::shared_ptr<const Kept> find(const void* address) {
    const std::scoped_lock lock(mutex_);
    const auto found = kept_.find(address);
    return found != kept_.end() ? found->second : nullptr;
  }

  void put(const void* address, std::shared_ptr<const Kept> kept) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(kept_, [](const auto& entry) { return entry.second->is_orphan(); });
    kept_[address] = std::move(kept);
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    kept_.clear();
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::shared_ptr<const Kept>> kept_;
};

WeightCache& weight_cache() {
  static auto* instance = new WeightCache;  // Never destroyed, as a thread may still be at work.
  return *instance;
}

}  // namespace

simd::Scratch kept_weights(const Tensor& weight, int64_t positions,
                           const std::function<simd::Scratch()>& pack) {
  if (is_paged(weight)) return pack();  // No rank may hold all of a sharded model.
  const void* address = weight.raw_data();
  if (const auto kept = weight_cache().find(address); kept && kept->serves(weight, positions))
    return kept->packed;
  const auto kept = std::make_shared<const Kept>(weight, positions, pack());
  weight_cache().put(address, kept);
  return kept->packed;
}

void forget_kept_weights() { weight_cache().clear(); }

}  // namespace stretto::cpu::convolution
