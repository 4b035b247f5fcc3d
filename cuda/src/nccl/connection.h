#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "core/collectives.h"
#include "nccl/api.h"
#include "streams.h"

namespace stretto::cuda::nccl {

/// One GPU's NCCL communicator, with the deadline that NCCL lacks.
///
/// A kernel of NCCL's waits for the other ranks for ever, and so would a host that waits for its
/// GPU. A thread therefore watches them, and ends them all if one is late.
class Connection {
 public:
  /// Every rank of `hosts` must call it.
  Connection(Device device, Communicator& hosts, double timeout);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void set_timeout(double seconds);
  /// Returns once `call` has queued its work on `stream`, with the end of that work.
  std::shared_ptr<const Event> queue(const char* name, Stream stream,
                                     const std::function<ncclResult_t(ncclComm_t)>& call);
  /// After a failure, what was queued has ended with arbitrary results.
  void throw_any_failure();
  /// Does not wait.
  void abort(const std::string& reason);

 private:
  struct Queued {
    const char* name;
    std::shared_ptr<const Event> end;
  };

  // These need the lock.
  void complete(ncclResult_t status, const char* name);
  void check(ncclResult_t status, const char* name) const;
  ncclResult_t state() const;
  void give_up(const std::string& reason);
  void end_by(void (*end)(ncclComm_t));

  void watch(const std::stop_token& stop);

  Device device_;
  int rank_;
  std::mutex mutex_;
  std::condition_variable_any never_signalled_;
  double timeout_;
  ncclComm_t handle_ = nullptr;
  std::deque<Queued> queued_;
  std::string failure_;
  std::future<void> ending_;
  std::jthread watchdog_;
};

}  // namespace stretto::cuda::nccl
