#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

/// Runs the CUDA back end on the host. It stands in for the CUDA runtime, cuDNN, cuBLASLt, NCCL and
/// CUB, and is as strict and as late as they may be. This header is what tests control it with.
namespace stretto::emulator {

/// Of blocks, of the warps in a block, and of the lanes in a warp. Each warp runs up to its next
/// barrier before another starts.
enum class ThreadOrder : uint8_t { ascending, reversed, random };

struct Machine {
  ThreadOrder order = ThreadOrder::random;
  int driver_version = 99000;  ///< 0 for no driver.
  int devices = 2;
  int compute_capability = 90;  ///< The kernels count as compiled for 80 and later.
  int64_t memory_bytes = int64_t{16} << 30;
  std::string cudnn_refusal{};  ///< If not empty, cuDNN makes no plan, and gives this reason.
};

/// Puts another machine in place for a scope.
class MachineScope {
 public:
  explicit MachineScope(const Machine& machine);
  MachineScope(const MachineScope&) = delete;
  MachineScope& operator=(const MachineScope&) = delete;
  ~MachineScope();

 private:
  Machine previous_;
};

/// What has been asked of the emulator since the last call.
struct Activity {
  int64_t allocations = 0;  ///< Of device or pinned memory.
  int64_t blocking_calls = 0;
  int64_t kernel_launches = 0;                        ///< Libraries' too, captured or not.
  std::map<std::string, int64_t> launches_by_name{};  ///< A library's go by its name.
  int64_t library_bytes = 0;  ///< Of the operands of their calls, without the workspaces.
  int64_t graph_captures = 0;
  int64_t graph_launches = 0;
  int64_t uploaded_bytes = 0;
  int64_t overlapped_uploads = 0;  ///< Those that need not wait for the last kernel before them.
  int64_t collectives = 0;         ///< Each counts once, for all its ranks.
  int64_t aborted_communicators = 0;
  int64_t finalized_communicators = 0;
  int64_t cudnn_handles = 0;
  int64_t cudnn_plans = 0;
  std::set<std::string> cudnn_engines{};  ///< Those that ran.
  std::set<std::string> ranges{};         ///< Each as a path, such as "forward/conv2d".
};

Activity take_activity();

/// The rules that have been broken since the last call. Each also makes a CUDA call fail: the one
/// that broke it, or else the next that waits. A test should fail if any is left at its end.
std::vector<std::string> take_violations();

}  // namespace stretto::emulator
