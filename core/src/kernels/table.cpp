#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "core/check.h"
#include "core/deferral.h"
#include "core/kernels/trial.h"
#include "core/kernels/work.h"
#include "core/text.h"
#include "stretto/core/kernels/table.h"

namespace stretto::kernels {

namespace {

std::mutex slots_mutex;

struct Slot {
  size_t index;
  std::string type;
  size_t bytes;
};

std::map<std::string, Slot>& slots() {
  static std::map<std::string, Slot> by_name;
  return by_name;
}

}  // namespace

size_t Table::slot_named(std::string_view name, std::string_view type, size_t bytes) {
  const std::scoped_lock lock(slots_mutex);
  const Slot& slot =
      slots().emplace(name, Slot{slots().size(), std::string(type), bytes}).first->second;
  require<UsageError>(slot.type == type && slot.bytes == bytes,
                      "another kernel's struct is named {0}; give yours a prefix, as in mine.{0}",
                      name);
  return slot.index;
}

std::vector<std::string> Table::kernel_names() const {
  const std::scoped_lock lock(slots_mutex);
  std::vector<std::string> names;
  for (const auto& [name, slot] : slots()) {
    if (slot.index < entries_.size() && !entries_[slot.index].empty()) names.push_back(name);
  }
  return names;
}

struct Table::Custom {
  bool replaces_ours = false;  ///< If not, its kernel is custom too.
  std::atomic<int64_t> chosen = 0;
  std::atomic<int64_t> launches = 0;
};

void Table::add(size_t slot, Entry entry) {
  require<UsageError>(!entry.name.empty(), "an implementation of {} needs a name", entry.kernel);
  if (slot >= entries_.size()) entries_.resize(slot + 1);
  std::vector<Entry>& entries = entries_[slot];
  if (is_sealed_) {
    require<UsageError>(std::ranges::count(entries, entry.name, &Entry::name) == 0,
                        "{} already has an implementation named {}", entry.kernel,
                        in_quotes(entry.name));
    entry.custom = std::make_shared<Custom>();
    entry.custom->replaces_ours = is_known_kernel(entry.kernel);
    ++custom_count_;
  }
  entries.insert(entries.begin(), std::move(entry));
}

void Table::remove(std::string_view name, std::string_view kernel) {
  for (auto& entries : entries_) {
    custom_count_ -= std::erase_if(entries, [&](const Entry& entry) {
      return entry.custom && entry.name == name && (kernel.empty() || entry.kernel == kernel);
    });
  }
}

std::vector<Usage> Table::custom_usage() const {
  std::vector<Usage> all;
  for (const auto& entries : entries_) {
    for (const Entry& entry : entries) {
      if (entry.custom)
        all.push_back({entry.name, entry.kernel, entry.custom->chosen, entry.custom->launches});
    }
  }
  std::ranges::sort(all, {}, [](const Usage& usage) { return std::tie(usage.name, usage.kernel); });
  return all;
}

const Table::Entry* Table::find(size_t slot, const void* kernel, const Entry* passed) const {
  if (slot >= entries_.size()) return nullptr;
  const auto is_set_aside = [](const Entry& entry) {
    const KernelTrial* trial = KernelTrial::current;
    return trial != nullptr && entry.custom->replaces_ours &&
           (entry.name != trial->name || entry.kernel != trial->kernel);
  };
  for (const Entry& entry : entries_[slot]) {
    if ((passed != nullptr && &entry <= passed) || (entry.custom && is_set_aside(entry))) continue;
    if (entry.claims(kernel)) return &entry;
  }
  return nullptr;
}

void Table::run(size_t slot, std::string_view name, const void* kernel, Stream stream) const {
  const Undeferred in_order("the function launches a kernel outside any operation");
  const Entry* entry = find(slot, kernel);
  if (entry == nullptr) fail("{}: no kernel on {} handles these arguments", name, stream.device);
  for (const Entry& other : entries_[slot]) {
    if (!other.custom) break;  // They come first.
    ++other.custom->launches;
  }
  if (!entry->custom) return entry->run(kernel, stream);

  ++entry->custom->chosen;
  const KernelTrial* trial = KernelTrial::current;
  if (trial == nullptr || !trial->observe || !entry->custom->replaces_ours)
    return entry->run(kernel, stream);
  TrialLaunch launch{kernel, stream, [&] { entry->run(kernel, stream); }, {}, {}};
  if (const Entry* rival = find(slot, kernel, entry)) {
    launch.run_rival = [=] { rival->run(kernel, stream); };
    launch.rival = rival->name;
  }
  trial->observe(launch);
}

}  // namespace stretto::kernels
