#include "sharding/residency.h"

#include <algorithm>

#include "core/check.h"
#include "core/collectives.h"
#include "core/memory/pager.h"

namespace stretto::distributed {

void Residency::touch(const ShardedParameter& parameter, std::optional<DType> narrow,
                      const std::shared_ptr<Storage>& storage, bool writes) {
  const std::scoped_lock lock(mutex_);
  const PageId id{parameter.group, narrow};
  const auto found = pages_.find(id);
  Page& page = found != pages_.end() ? *found->second : fault(id);
  if (PagingScope::current() != 0) page.last_scope = PagingScope::current();
  if (!groups.at(id.group).stays) last_touched_group_ = id.group;

  // A rank that was ahead would otherwise send its new rows to one that has yet to read the old.
  if (writes && written_group_ != id.group) {
    meet(id.code());
    written_group_ = id.group;
    prefetched_.reset();
    evict([&](const Page& other) { return other.id().group == id.group && other.id().narrow; });
  }
  page.lend(parameter, storage, writes);
  if (prefetched_) prefetched_->advance();
  if (reducer != nullptr) reducer->advance();
}

Page& Residency::fault(PageId id) {
  Request request{.page = id.code()};
  if (!groups.at(id.group).stays) {
    evict([&, scope = PagingScope::current()](const Page& page) {
      const int64_t group = page.id().group;
      const bool is_in_use = scope != 0 ? page.last_scope == scope : group == last_touched_group_;
      return !is_in_use && group != id.group && group != written_group_ && !groups.at(group).stays;
    });
    successors_[last_faults_] = id.code();
    last_faults_ = {last_faults_.second, id.code()};
    if (const int64_t next = successors_[last_faults_]; next != 0) {
      const PageId page = PageId::of(next);
      if (page != id && groups.contains(page.group) && !pages_.contains(page))
        request.next_page = next;
    }
    if (std::unique_ptr<Page> early = std::move(prefetched_); early && early->id() == id) {
      early->wait();
      pages_[id] = std::move(early);
      request.page = 0;
    }
  }
  round(request);
  return *pages_.at(id);
}

std::vector<int64_t> Residency::round(Request own) {
  own.gradients = std::exchange(gradients_to_send_, std::nullopt).value_or(-1) + 1;
  const std::vector<int64_t> fields{own.waits_for, own.page, own.next_page, own.gradients};
  const std::vector<int64_t> all = gathered(*mesh.all, fields);
  const auto column = [&](size_t field) {
    std::vector<int64_t> values;
    for (size_t i = field; i < all.size(); i += fields.size()) values.push_back(all[i]);
    return values;
  };
  const auto distinct = [&](size_t field) {
    std::vector<int64_t> values = column(field);
    std::erase(values, 0);
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    return values;
  };

  const std::vector<int64_t> needed = distinct(1);
  std::vector<int64_t> coming = distinct(2);
  std::erase_if(coming, [&](int64_t code) { return std::ranges::count(needed, code) > 0; });
  gather(needed, own);
  gather(coming, own);
  for (const int64_t code : distinct(3)) reducer->reduce(code - 1, code == own.gradients);
  return column(0);
}

void Residency::gather(const std::vector<int64_t>& codes, const Request& own) {
  for (const int64_t code : codes) {
    const PageId id = PageId::of(code);
    write_back(id.group);
    if (id.narrow && written_group_ == id.group) written_group_.reset();
    auto page = std::make_unique<Page>(id, groups.at(id.group).members, *mesh.shards);
    if (code == own.next_page) {
      prefetched_ = std::move(page);
      continue;
    }
    page->wait();
    if (code == own.page) pages_[id] = std::move(page);
  }
}

void Residency::ask_to_reduce(int64_t group) {
  const std::scoped_lock lock(mutex_);
  if (gradients_to_send_) round({});
  gradients_to_send_ = group;
}

void Residency::meet(int64_t purpose) {
  const std::scoped_lock lock(mutex_);
  written_group_.reset();
  std::vector<int64_t> purposes;
  do {
    purposes = round({.waits_for = purpose + 1});
  } while (std::ranges::count(purposes, 0) > 0);
  const auto other =
      std::ranges::find_if(purposes, [&](int64_t one) { return one != purposes[0]; });
  require<UsageError>(other == purposes.end(),
                      "ranks 0 and {} do not make or change the same sharded parameter; all ranks "
                      "must have the same model, and make the same changes to it",
                      other - purposes.begin());
}

void Residency::settle(int64_t purpose) {
  const std::scoped_lock lock(mutex_);
  meet(purpose);
  prefetched_.reset();
  evict([](const Page& /*page*/) { return true; });
  last_faults_ = {};
}

void Residency::write_back(int64_t group) const {
  const std::scoped_lock lock(mutex_);
  if (const auto page = pages_.find({group}); page != pages_.end()) page->second->write_back();
}

void Residency::abandon_reductions() {
  reducer = nullptr;
  gradients_to_send_.reset();
}

void Residency::evict(const std::function<bool(const Page&)>& is_chosen) {
  std::erase_if(pages_, [&](const auto& entry) {
    if (!is_chosen(*entry.second)) return false;
    entry.second->write_back();
    return true;
  });
}

}  // namespace stretto::distributed
