#include <climits>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/check.h"
#include "core/collectives.h"

#include "cpu/ranks.h"
#include "mpi/fellowship.h"
#include "mpi/hosts.h"

namespace stretto::cpu {
namespace mpi {
namespace {

class Request : public PendingCollective {
 public:
  Request(Fellowship& fellowship, const Collective& collective, int rank, MPI_Comm ranks)
      : fellowship_(fellowship),
        number_(fellowship.admit()),
        collective_(std::make_unique<Collective>(collective)) {
    check(begin(rank, ranks), name_of(collective.kind));
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  // A collective cannot be cancelled, so one that has not finished keeps its tensors for good.
  ~Request() override {
    if (!is_done_) [[maybe_unused]]
      const Collective* leaked = collective_.release();
  }

  void advance() override {
    int has_finished = 0;
    if (!fellowship_.has_failed())
      check(api().test(&request_, &has_finished, MPI_STATUS_IGNORE), name_of(collective_->kind));
  }

  void wait() override {
    fellowship_.await(request_, number_, name_of(collective_->kind));
    is_done_ = true;
  }

 private:
  int begin(int rank, MPI_Comm ranks) {
    const auto& [kind, input, output, reduction, root] = *collective_;
    const int64_t elements = std::min(input.numel(), output.numel());
    require(elements <= INT_MAX, "{}: MPI takes at most {} elements at a time, not {}",
            name_of(kind), INT_MAX, elements);
    const auto count = static_cast<int>(elements);
    MPI_Datatype type = type_for(input.dtype());
    MPI_Op op = op_for(reduction, input.dtype());
    const void* sent = input.raw_data();
    const bool only_sends =
        kind == (rank == root ? Collective::Kind::broadcast : Collective::Kind::reduce);
    void* received = only_sends ? const_cast<void*>(sent) : output.mutable_raw_data();
    void* const in_place = MPI_IN_PLACE;  // NOLINT(performance-no-int-to-ptr)
    switch (kind) {
      case Collective::Kind::all_reduce:
        return api().iallreduce(in_place, received, count, type, op, ranks, &request_);
      case Collective::Kind::reduce:
        return api().ireduce(only_sends ? sent : in_place, only_sends ? nullptr : received, count,
                             type, op, root, ranks, &request_);
      case Collective::Kind::reduce_scatter:
        return api().ireduce_scatter_block(sent, received, count, type, op, ranks, &request_);
      case Collective::Kind::all_gather:
        return api().iallgather(sent, count, type, received, count, type, ranks, &request_);
      default: return api().ibcast(received, count, type, root, ranks, &request_);
    }
  }

  Fellowship& fellowship_;
  int64_t number_;
  std::unique_ptr<Collective> collective_;
  MPI_Request request_ = nullptr;
  bool is_done_ = false;
};

/// A copy, so that nothing of ours meets the host program's messages.
MPI_Comm own_copy(MPI_Comm ranks) {
  MPI_Comm copy = nullptr;
  check(api().comm_dup(ranks, &copy), "MPI_Comm_dup");
  check(api().comm_set_errhandler(copy, api().errors_return), "MPI_Comm_set_errhandler");
  return copy;
}

class MpiCommunicator : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm given)
      : Communicator(join_host(given)),
        all_(own_copy(given)),
        fellowship_(*new Fellowship(own_copy(given), ranks(), timeout())) {}

  MpiCommunicator(const Ranks& place, MPI_Comm part, Fellowship& fellowship)
      : Communicator(place), all_(part), fellowship_(fellowship) {}

  CommunicatorPtr split(int color) override {
    const Ranks place = place_among(*this, color);  // MPI's own call has no deadline.
    MPI_Comm part = nullptr;
    check(api().comm_split(all_, color, rank(), &part), "MPI_Comm_split");
    auto result = std::make_shared<MpiCommunicator>(place, part, fellowship_);
    result->set_timeout(timeout());
    return result;
  }

  void set_timeout(double seconds) override {
    Communicator::set_timeout(seconds);
    fellowship_.set_timeout(seconds);
  }
  bool abort(const std::exception& reason) override { return fellowship_.abort(reason); }
  Fellowship& fellowship() const { return fellowship_; }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    return std::make_unique<Request>(fellowship_, collective, rank(), all_);
  }

 private:
  MPI_Comm all_;
  Fellowship& fellowship_;
};

bool says_yes(int (*question)(int*)) {
  int answer = 0;
  check(question(&answer), "asking MPI whether it runs");
  return answer != 0;
}

Fellowship* whole_job = nullptr;  // If it is we who started MPI.

// MPI_Finalize waits for every rank, with no deadline.
void finish_job() try {
  if (!says_yes(api().finalized) && whole_job->leave()) api().finalize();
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());  // No handler of messages is left.
}

/// MPI's start has no deadline, and no call can break it off. So this ends the process, as MPI's
/// own errors there do.
std::jthread deadline_for_start() {
  return std::jthread([](const std::stop_token& stop) {
    constexpr std::chrono::seconds patience(300);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, patience, [] { return false; });
    if (stop.stop_requested()) return;
    fmt::print(stderr, "error: the launcher's {} ranks have not all started within {} seconds\n",
               launch_of_process().world_size, patience.count());
    std::_Exit(1);
  });
}

CommunicatorPtr start_job() {
  if (says_yes(api().initialized)) return std::make_shared<MpiCommunicator>(api().world);
  const std::jthread deadline = deadline_for_start();
  int provided = 0;
  check(api().init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
  auto world = std::make_shared<MpiCommunicator>(api().world);
  whole_job = &world->fellowship();
  std::atexit(finish_job);
  return world;
}

}  // namespace
}  // namespace mpi

CommunicatorPtr mpi_communicator(int handle) {
  require<UsageError>(mpi::says_yes(mpi::api().initialized) && !mpi::says_yes(mpi::api().finalized),
                      "mpi_communicator: Open MPI is not running; call MPI_Init_thread first");
  MPI_Comm given = mpi::api().comm_from_handle(handle);
  require<UsageError>(given != nullptr && given != mpi::api().no_ranks,
                      "mpi_communicator: {} is no communicator's handle", handle);
  return std::make_shared<mpi::MpiCommunicator>(given);
}

CommunicatorPtr mpi_world() {
  static const CommunicatorPtr world = mpi::start_job();
  require<UsageError>(world->world_size() == launch_of_process().world_size,
                      "the launcher has started {} ranks, but Open MPI finds {}; launch with its "
                      "own mpirun, or with srun --mpi=pmix",
                      launch_of_process().world_size, world->world_size());
  return world;
}

}  // namespace stretto::cpu
