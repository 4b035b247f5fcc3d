#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "sharding/mesh.h"
#include "sharding/pages.h"

namespace stretto::distributed {

/// Decides which groups of parameters are whole on this rank, and agrees with the others on what to
/// send.
///
/// The ranks talk in *rounds*. In each, every rank says what it needs or that it is waiting, and
/// all then start the collectives that any has asked for. So ranks may use different parameters, in
/// any order. Rounds follow the program and not the clock, so a run is repeatable.
class Residency {
 public:
  struct Group {
    std::vector<ShardedParameterPtr> members{};
    bool stays = false;  ///< Once gathered, until `settle`.
  };

  /// Sends the gradients of a group, during a backward pass.
  class Reducer {
   public:
    virtual ~Reducer() = default;
    /// If it is not this rank that has asked, it sends zeros.
    virtual void reduce(int64_t group, bool has_asked) = 0;
    virtual void advance() = 0;
  };

  explicit Residency(Mesh ranks) : mesh(std::move(ranks)) {}

  /// What `Pager::touch` does.
  void touch(const ShardedParameter& parameter, std::optional<DType> narrow,
             const std::shared_ptr<Storage>& storage, bool writes);
  /// Has the next round reduce the gradients of a group.
  void ask_to_reduce(int64_t group);
  /// Takes part in rounds until all ranks have got here, each with the same `purpose`.
  void meet(int64_t purpose = 0);
  /// The same, and then frees every page. The shards, `groups` and `mesh` may then be changed.
  void settle(int64_t purpose = 0);
  /// Makes the shards of a group up to date.
  void write_back(int64_t group) const;
  /// After a step has failed on all ranks.
  void abandon_reductions();

  Mesh mesh;
  std::map<int64_t, Group> groups;
  Reducer* reducer = nullptr;

 private:
  struct Request {
    int64_t waits_for = 0;  // 0, or 1 more than a purpose.
    int64_t page = 0;       // This and the next are codes.
    int64_t next_page = 0;
    int64_t gradients = 0;  // 1 more than a group.
  };

  Page& fault(PageId id);
  /// Returns what each rank waits for.
  std::vector<int64_t> round(Request own);
  void gather(const std::vector<int64_t>& codes, const Request& own);
  void evict(const std::function<bool(const Page&)>& is_chosen);

  // A kernel's threads may touch storages too.
  mutable std::recursive_mutex mutex_;
  std::map<PageId, std::unique_ptr<Page>> pages_;
  std::unique_ptr<Page> prefetched_;
  std::optional<int64_t> gradients_to_send_;
  std::optional<int64_t> written_group_;  // All ranks are known to be changing it.
  int64_t last_touched_group_ = -1;
  std::pair<int64_t, int64_t> last_faults_;
  // Two codes tell the forward pass from the backward.
  std::map<std::pair<int64_t, int64_t>, int64_t> successors_;
};

}  // namespace stretto::distributed
