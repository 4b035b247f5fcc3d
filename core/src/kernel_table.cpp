#include <map>
#include <mutex>

#include "stretto/core/kernels/table.h"
#include "support/check.h"

namespace stretto::kernels {

namespace {

std::mutex slots_mutex;

std::map<std::string, size_t>& slots() {
  static std::map<std::string, size_t> by_name;
  return by_name;
}

}  // namespace

size_t Table::slot_named(std::string_view name) {
  const std::scoped_lock lock(slots_mutex);
  return slots().emplace(name, slots().size()).first->second;
}

std::vector<std::string> Table::kernel_names() const {
  const std::scoped_lock lock(slots_mutex);
  std::vector<std::string> names;
  for (const auto& [name, slot] : slots()) {
    if (slot < entries_.size() && !entries_[slot].empty()) names.push_back(name);
  }
  return names;
}

void Table::add(size_t slot, Entry entry) {
  require(!entry.name.empty(), "a kernel implementation needs a name");
  if (slot >= entries_.size()) entries_.resize(slot + 1);
  entries_[slot].insert(entries_[slot].begin(), std::move(entry));
}

void Table::remove(std::string_view name) {
  for (auto& entries : entries_) {
    std::erase_if(entries, [&](const Entry& entry) { return entry.name == name; });
  }
}

const Table::Entry* Table::find(size_t slot, const void* kernel) const {
  if (slot >= entries_.size()) return nullptr;
  for (const Entry& entry : entries_[slot]) {
    if (entry.claims(kernel)) return &entry;
  }
  return nullptr;
}

void Table::run(size_t slot, std::string_view name, const void* kernel, Stream stream) const {
  const Entry* entry = find(slot, kernel);
  if (entry == nullptr) fail("{}: no kernel on {} handles these arguments", name, stream.device);
  entry->run(kernel, stream);
}

}  // namespace stretto::kernels
