#pragma once

#include <cstdint>
#include <exception>
#include <memory>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

namespace stretto {

/// Where one process stands among those of a job.
struct Ranks {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;  ///< Among those on its host.
  int local_world_size = 1;
  int node_rank = 0;  ///< Of that host.
};

enum class ReduceBy : uint8_t { sum, min, max };

/// An operation that every rank starts, in the same order and with tensors of the same type and
/// size. Both tensors are contiguous. They are the same one, unless their sizes differ.
struct Collective {
  enum class Kind : uint8_t {
    all_reduce,
    reduce,          ///< Only the root's tensor changes.
    reduce_scatter,  ///< The input has a part for each rank, whose reduction that rank gets.
    all_gather,      ///< The output has a part for each rank's input.
    broadcast,
  };

  Kind kind{};
  Tensor input{};
  Tensor output{};
  ReduceBy op{};
  int root = 0;
};

/// A collective that is under way. Nothing else may use its tensors until it has been waited for.
class PendingCollective {
 public:
  virtual ~PendingCollective() = default;

  /// Helps it along, without blocking.
  virtual void advance() {}
  /// On a GPU it is the calling thread's stream that waits, and the host goes on.
  virtual void wait() = 0;
};

/// Joins the ranks of a job. One thread at a time may use it.
///
/// To bring a transport of your own, override `launch`. Every rank must get the same bits from a
/// reduction.
class Communicator {
 public:
  explicit Communicator(const Ranks& ranks);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  const Ranks& ranks() const { return ranks_; }
  int rank() const { return ranks_.rank; }
  int world_size() const { return ranks_.world_size; }

  std::unique_ptr<PendingCollective> start(const Collective& collective);
  // Each of these starts one, and waits for it.
  void all_reduce(const Tensor& x, ReduceBy op = ReduceBy::sum);
  void reduce_scatter(const Tensor& input, const Tensor& output, ReduceBy op = ReduceBy::sum);
  void all_gather(const Tensor& input, const Tensor& output);
  void broadcast(const Tensor& x, int root = 0);
  /// Returns once the host of every rank has got here.
  void barrier();

  /// Whether it takes tensors on `device`. Every communicator takes those on the CPU.
  virtual bool serves(Device device) const { return device.is_cpu(); }
  /// How long to wait for other ranks before that is an Error.
  virtual void set_timeout(double seconds) { timeout_ = seconds; }
  double timeout() const { return timeout_; }
  /// Makes the other ranks' collectives throw, with this rank's number and message. None succeeds
  /// afterwards. Returns whether all ranks are known to have heard, which may take some seconds.
  virtual bool abort(const std::exception& /*reason*/) { return false; }
  /// Joins the ranks that give the same `color`, in their order. Every rank must call it. Only
  /// replicas of a sharded model need it, and by default it is a UsageError.
  virtual std::shared_ptr<Communicator> split(int color);

 protected:
  /// Gets only collectives that are well-formed, and not empty. Null means that it is done.
  virtual std::unique_ptr<PendingCollective> launch(const Collective& collective) = 0;

 private:
  Ranks ranks_;
  double timeout_ = 300;
};

using CommunicatorPtr = std::shared_ptr<Communicator>;

/// That of a process on its own.
CommunicatorPtr single_rank();

}  // namespace stretto

#pragma GCC visibility pop
