#include "nccl/connection.h"

#include <chrono>
#include <cstring>

#include "core/check.h"
#include "core/stopwatch.h"
#include "devices.h"
#include "faults.h"

namespace stretto::cuda::nccl {
namespace {

constexpr auto time_between_looks = std::chrono::milliseconds(50);
constexpr auto time_to_close = std::chrono::seconds(10);
constexpr auto time_to_close_after_failure = std::chrono::seconds(1);

void abort_now(ncclComm_t handle) { api().abort(handle); }

/// Our kernels may have ended while NCCL's proxy thread is still sending what the others need.
/// Finalizing drains it, where aborting would not.
void finish_in_order(ncclComm_t handle) {
  const auto deadline = std::chrono::steady_clock::now() + time_to_close;
  ncclResult_t state = api().finalize(handle);
  while (state == ncclInProgress && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (api().get_state(handle, &state) != ncclSuccess) return abort_now(handle);
  }
  state == ncclSuccess ? api().destroy(handle) : api().abort(handle);
}

}  // namespace

Connection::Connection(Device device, Communicator& hosts, double timeout)
    : device_(device), rank_(hosts.rank()), timeout_(timeout) {
  select(device);
  const auto init_rank = api().init_rank;
  ncclUniqueId id{};
  if (rank_ == 0) check(api().get_unique_id(&id), "ncclGetUniqueId");
  const std::string shared = of_rank(hosts, 0, {static_cast<const char*>(id.internal), sizeof(id)});
  std::memcpy(&id, shared.data(), sizeof(id));

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;  // A call that blocked could not be ended.
  complete(init_rank(&handle_, hosts.world_size(), id, rank_, &config), "ncclCommInitRankConfig");
  watchdog_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

Connection::~Connection() {
  std::unique_lock lock(mutex_);
  bool is_orderly = failure_.empty() && std::uncaught_exceptions() == 0;
  const std::shared_ptr<const Event> last = queued_.empty() ? nullptr : queued_.back().end;
  lock.unlock();
  try {
    if (last && is_orderly) last->wait();
  } catch (const Error& error) {
    warn("{}", error.what());
    is_orderly = false;
  }
  lock.lock();
  end_by(is_orderly ? finish_in_order : abort_now);
  report_ended_work(device_, "");
  lock.unlock();
  if (ending_.valid())
    ending_.wait_for(time_to_close_after_failure +
                     (is_orderly ? time_to_close : std::chrono::seconds()));
}

void Connection::set_timeout(double seconds) {
  const std::scoped_lock lock(mutex_);
  timeout_ = seconds;
}

void Connection::check(ncclResult_t status, const char* name) const {
  if (status == ncclSuccess || status == ncclInProgress) return;
  fail("NCCL failed in {}: {} ({}); NCCL_DEBUG=WARN tells more", name, api().error_string(status),
       api().last_error(handle_));
}

ncclResult_t Connection::state() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t status = api().get_state(handle_, &state);
  return status == ncclSuccess ? state : status;
}

void Connection::complete(ncclResult_t status, const char* name) try {
  for (const Stopwatch waited; status == ncclInProgress; status = state()) {
    if (waited.seconds() > timeout_) throw Error(timeout_message(rank_, timeout_, name));
    std::this_thread::yield();
  }
  check(status, name);
} catch (const Error& error) {
  give_up(error.what());
  throw;
}

std::shared_ptr<const Event> Connection::queue(
    const char* name, Stream stream, const std::function<ncclResult_t(ncclComm_t)>& call) {
  select(device_);
  std::unique_lock lock(mutex_);
  require(failure_.empty(), "{}", failure_);
  complete(call(handle_), name);
  lock.unlock();  // CUDA may block behind a kernel that only the watching thread can end.
  auto end = std::make_shared<const Event>(stream);
  lock.lock();
  queued_.push_back({name, end});
  return end;
}

void Connection::throw_any_failure() {
  const std::scoped_lock lock(mutex_);
  require(failure_.empty(), "{}", failure_);
}

void Connection::abort(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  give_up(reason);
  report_ended_work(device_, "");  // The caller knows.
}

void Connection::give_up(const std::string& reason) {
  if (failure_.empty()) failure_ = reason.empty() ? "a rank has failed" : reason;
  end_by(abort_now);
}

// ncclCommAbort ends our kernels at once, but may not return until the host's other ranks have
// called it too. So the end gets a thread that nothing depends on.
void Connection::end_by(void (*end)(ncclComm_t)) {
  if (handle_ == nullptr) return;
  std::packaged_task<void()> task(
      [end, device = device_, handle = std::exchange(handle_, nullptr)] {
        select(device);
        end(handle);
      });
  ending_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void Connection::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  try {
    select(device_);
    for (Stopwatch stalled; !stop.stop_requested() && handle_ != nullptr;
         never_signalled_.wait_for(lock, stop, time_between_looks, [] { return false; })) {
      for (; !queued_.empty() && queued_.front().end->ready(); queued_.pop_front()) stalled.lap();
      if (queued_.empty()) {
        stalled.lap();
        continue;
      }
      const char* name = queued_.front().name;
      check(state(), name);
      if (stalled.seconds() > timeout_) throw Error(timeout_message(rank_, timeout_, name));
    }
  } catch (const Error& error) {
    report_ended_work(device_, error.what());  // Whoever waits for the GPU must not trust it.
    give_up(error.what());
  }
}

}  // namespace stretto::cuda::nccl
