#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "sharding/bundles.h"
#include "sharding/parameter.h"

namespace stretto::distributed {

/// Names a group of parameters, in their own types or in one of 16 bits.
struct PageId {
  int64_t group = 0;
  std::optional<DType> narrow{};

  /// From 1 on, to be sent to other ranks.
  int64_t code() const;
  static PageId of(int64_t code);

  friend auto operator<=>(const PageId&, const PageId&) = default;
};

/// The whole values of a group. Storages use its memory while it lasts.
class Page {
 public:
  /// Starts to gather them. In 16 bits, that is only those of float32.
  Page(PageId id, std::vector<ShardedParameterPtr> members, Communicator& ranks);
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  ~Page();

  PageId id() const { return id_; }
  void advance() const;
  void wait();

  /// Gives `storage` the memory of one of the members.
  void lend(const ShardedParameter& member, const std::shared_ptr<Storage>& storage, bool writes);
  /// Copies this rank's rows of the members that were lent for writing to their shards.
  void write_back() const;

  uint64_t last_scope = 0;  ///< The PagingScope that touched it last.

 private:
  PageId id_;
  std::vector<ShardedParameterPtr> members_;
  std::optional<GatherMany> gathering_;
  Tensors wholes_;
  std::vector<bool> is_written_;
  std::vector<std::weak_ptr<Storage>> borrowers_;
};

/// Changes only the memory of a storage that has a pager.
void place_paged(Storage& storage, const Tensor& memory);

}  // namespace stretto::distributed
