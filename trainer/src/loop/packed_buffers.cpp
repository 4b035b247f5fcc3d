#include "loop/packed_buffers.h"

#include <set>

#include "core/memory/storage.h"
#include "core/memory/views.h"
#include "core/rounding.h"
#include "stretto/runtime/factories.h"
#include "stretto/runtime/transfer.h"

namespace stretto {

const Tensor& PackedBuffers::block_of(const nn::Module& model, Device device) {
  std::vector<std::shared_ptr<Storage>> storages;
  std::set<const Storage*> seen;
  for (const auto& [name, buffer] : model.named_buffers()) {
    if (seen.insert(buffer.storage().get()).second) storages.push_back(buffer.storage());
  }
  if (storages != storages_) {
    storages_ = std::move(storages);
    pack(device);
  }
  for (const auto& [original, place] : left_in_place_) transfer(original, place);
  return block_;
}

void PackedBuffers::write_back() const {
  for (const auto& [original, place] : left_in_place_) transfer(place, original);
}

void PackedBuffers::pack(Device device) {
  left_in_place_.clear();
  constexpr int64_t alignment_bytes = 256;
  int64_t total = 0;
  for (const auto& storage : storages_) total += round_up(storage->bytes(), alignment_bytes);
  block_ = zeros({total}, {DType::uint8, device});
  int64_t offset = 0;
  for (const auto& storage : storages_) {
    const Tensor place = views::restride(block_, {storage->bytes()}, {1}, offset);
    const Tensor bytes(storage, DType::uint8, place.shape(), {1});
    if (storage->has_outside_users() && !storage->is_read_only()) {
      left_in_place_.emplace_back(bytes, place);
    } else {
      transfer(bytes, place);
      storage->relocate(place.mutable_raw_data(), [block = block_.storage()](void*) {});
    }
    offset += round_up(storage->bytes(), alignment_bytes);
  }
}

}  // namespace stretto
