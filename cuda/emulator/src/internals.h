#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "core/check.h"
#include "stretto/emulator/emulator.h"
#include "stretto/emulator/work.h"

// What the emulator's files share. Every entry point holds the lock.
namespace stretto::emulator {

[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// One of T for the whole process, which outlives every static tensor.
template <class T>
T& lasting() {
  static auto* instance = new T;
  return *instance;
}

inline Machine& machine() { return lasting<Machine>(); }
inline Activity& activity() { return lasting<Activity>(); }

// Errors.

int current_device();
/// Returns `status`, as an error that is no fault of the caller's.
cudaError_t refuse(cudaError_t status);
cudaError_t violation(const std::string& what, cudaError_t status = cudaErrorInvalidValue);
/// Names the work that any fault from now on belongs to.
void blame(const std::string& name);
/// Reports a fault, if there has been one since the last time.
cudaError_t pending_fault();

// Memory.

/// What the allocator has handed out. Its guard follows it.
struct Block {
  std::byte* begin;
  int64_t bytes;
  uint64_t serial;
};

/// Adds the block that `pointer` lies in to `blocks`; or returns what is wrong with it.
std::optional<std::string> find_block(const Pointer& pointer, std::vector<Block>& blocks);
bool is_allocated(const Block& block);
bool is_guard_intact(const Block& block);
/// Outside the work of a stream, the host cannot touch device memory.
void set_memory_accessible(bool accessible);

// Streams.

/// The work that poisons a block and lays its guard.
inline constexpr const char* new_tensor = "a new tensor";

struct Work {
  std::string name{};
  std::vector<Block> blocks{};
  std::function<void()> run{};
  double seconds = 0;
  /// What it is sure to use of those blocks; if there are none, all of them.
  std::vector<Block> spans{};
  /// It uses nothing else, so other streams may work on the rest of the blocks.
  bool knows_its_spans = false;
};

/// At least the first byte.
Block span_of(const Pointer& pointer);

cudaError_t enqueue(cudaStream_t stream, Work work);
/// Whether work queued on `stream` now would have to wait for the last kernel that was launched.
bool follows_last_kernel(cudaStream_t stream);
/// For a call that a capture forbids.
cudaError_t check_not_capturing(const char* call);

// Libraries: their functions, by name.

using Symbols = std::map<std::string, void*>;

/// Converting a lambda to `Function` checks its signature against the library's.
template <class Function>
void* as(Function* function) {
  return reinterpret_cast<void*>(function);
}

Symbols cudnn_symbols();
Symbols cublas_symbols();
Symbols nccl_symbols();

}  // namespace stretto::emulator
