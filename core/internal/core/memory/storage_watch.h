#pragma once

#include <functional>
#include <memory>

#include "core/memory/storage.h"

namespace stretto {

using StorageWatcher = std::function<void(const std::shared_ptr<Storage>&)>;

/// If not null, it is told whenever the calling thread takes the address of a tensor's elements. A
/// graph learns from this what memory it will use.
inline thread_local const StorageWatcher* storage_watcher = nullptr;

}  // namespace stretto
