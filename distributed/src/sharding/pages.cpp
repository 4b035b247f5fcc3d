#include "sharding/pages.h"

#include <algorithm>

#include "core/memory/views.h"
#include "stretto/runtime/transfer.h"

namespace stretto::distributed {

int64_t PageId::code() const {
  return 1 + 3 * group + (!narrow ? 0 : narrow == DType::float16 ? 1 : 2);
}

PageId PageId::of(int64_t code) {
  const int64_t form = (code - 1) % 3;
  if (form == 0) return {(code - 1) / 3};
  return {(code - 1) / 3, form == 1 ? DType::float16 : DType::bfloat16};
}

Page::Page(PageId id, std::vector<ShardedParameterPtr> members, Communicator& ranks)
    : id_(id), members_(std::move(members)) {
  std::erase_if(members_, [&](const ShardedParameterPtr& member) {
    return id.narrow && member->shard.dtype() != DType::float32;
  });
  is_written_.resize(members_.size());
  Tensors shards;
  for (const ShardedParameterPtr& member : members_)
    shards.push_back(id.narrow ? member->narrow_shard(*id.narrow) : views::flat(member->shard));
  gathering_.emplace(shards, ranks);
}

Page::~Page() {
  for (const std::weak_ptr<Storage>& borrower : borrowers_) {
    if (const std::shared_ptr<Storage> storage = borrower.lock()) place_paged(*storage, {});
  }
}

void Page::advance() const {
  if (gathering_) gathering_->advance();
}

void Page::wait() {
  if (gathering_) wholes_ = gathering_->wait();
  gathering_.reset();
}

void Page::lend(const ShardedParameter& member, const std::shared_ptr<Storage>& storage,
                bool writes) {
  if (storage->data() != nullptr && !writes) return;
  const auto index =
      std::ranges::find(members_, &member, &ShardedParameterPtr::get) - members_.begin();
  if (writes) is_written_[index] = true;
  if (storage->data() != nullptr) return;
  place_paged(*storage, wholes_[index]);
  borrowers_.push_back(storage);
}

void Page::write_back() const {
  for (size_t i = 0; i < members_.size(); ++i) {
    const ShardedParameter& member = *members_[i];
    if (is_written_[i])
      transfer(member.rows_of(member.whole_in(wholes_[i])), member.unpadded(member.shard));
  }
}

void place_paged(Storage& storage, const Tensor& memory) {
  const bool is_read_only = storage.is_read_only();
  memory.defined() ? views::relocate(storage, memory) : storage.relocate(nullptr, nullptr);
  if (is_read_only) storage.make_read_only();
}

}  // namespace stretto::distributed
