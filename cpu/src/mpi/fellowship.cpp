#include "mpi/fellowship.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

#include "core/check.h"
#include "core/collectives.h"
#include "core/stopwatch.h"

namespace stretto::cpu::mpi {
namespace {

constexpr double seconds_to_spin = 0.02;
constexpr double seconds_to_be_heard = 5;
constexpr double seconds_to_tidy_up = 30;  // For a last checkpoint, and for loggers to close.

bool has_finished(MPI_Request& request) {
  int is_done = 0;
  check(api().test(&request, &is_done, MPI_STATUS_IGNORE), "a transfer between ranks");
  return is_done != 0;
}

/// Returns false if `seconds` pass first.
bool poll_until(double seconds, const std::function<bool()>& is_done) {
  for (const Stopwatch waited; !is_done();) {
    if (waited.seconds() > seconds) return false;
    if (waited.seconds() < seconds_to_spin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  return true;
}

}  // namespace

Fellowship::Fellowship(MPI_Comm side, const Ranks& ranks, double timeout)
    : side_(side), ranks_(ranks), timeout_(timeout) {
  listen();
}

void Fellowship::listen() {
  check(api().irecv(&incoming_, sizeof(incoming_), type_for(DType::uint8), MPI_ANY_SOURCE, 0, side_,
                    &listening_),
        "MPI_Irecv");
}

void Fellowship::send(const Notice& notice, int rank) const {
  MPI_Request request = nullptr;
  if (api().isend(&notice, sizeof(notice), type_for(DType::uint8), rank, 0, side_, &request) ==
      MPI_SUCCESS)
    api().request_free(&request);
}

void Fellowship::read_notices() {
  for (; !failure_ && has_finished(listening_); listen()) {
    if (incoming_.kind == Notice::Kind::left) {
      departure_ = incoming_;
      continue;
    }
    const std::string message = fmt::format("rank {}: {}", incoming_.rank, incoming_.text.data());
    failure_ = incoming_.kind == Notice::Kind::error ? std::make_exception_ptr(Error(message))
                                                     : std::make_exception_ptr(UsageError(message));
    others_know_ = true;
  }
}

int64_t Fellowship::admit() {
  if (failure_) std::rethrow_exception(failure_);
  return ++collectives_;
}

void Fellowship::await(MPI_Request& request, int64_t number, const char* name) {
  const bool is_in_time = poll_until(timeout_, [&] {
    if (!failure_ && has_finished(request)) return true;
    read_notices();
    if (!failure_ && departure_ && departure_->collectives < number) {
      failure_ = std::make_exception_ptr(Error(fmt::format(
          "rank {} has ended, while the others still need it for {}", departure_->rank, name)));
    }
    if (failure_) std::rethrow_exception(failure_);
    return false;
  });
  if (is_in_time) return;
  all_have_heard_ = false;  // To wait for the missing rank again would pass the deadline.
  failure_ = std::make_exception_ptr(Error(timeout_message(ranks_.rank, timeout_, name)));
  std::rethrow_exception(failure_);
}

bool Fellowship::meet(double seconds) const try {
  MPI_Request request = nullptr;
  check(api().ibarrier(side_, &request), "MPI_Ibarrier");
  return poll_until(seconds, [&] { return has_finished(request); });
} catch (const Error&) {
  return false;
}

bool Fellowship::abort(const std::exception& reason) {
  if (!failure_) failure_ = std::make_exception_ptr(Error(reason.what()));
  if (!std::exchange(others_know_, true)) {
    const bool is_usage = dynamic_cast<const UsageError*>(&reason) != nullptr;
    outgoing_ = {is_usage ? Notice::Kind::usage_error : Notice::Kind::error, ranks_.rank};
    std::string_view(reason.what()).copy(outgoing_.text.data(), outgoing_.text.size() - 1);
    for (int rank = 0; rank < ranks_.world_size; ++rank) {
      if (rank != ranks_.rank) send(outgoing_, rank);
    }
  }
  if (!all_have_heard_) all_have_heard_ = meet(std::min(timeout_, seconds_to_be_heard));
  return *all_have_heard_;
}

// A launcher kills all ranks when one exits with an error, so none exits before the others are
// ready to. Every rank meets the others twice: on failing or leaving, and then here.
bool Fellowship::leave() {
  if (!all_have_heard_) {
    // If that rank still needs this one, it will tell the rest.
    if (!failure_) {
      outgoing_ = {Notice::Kind::left, ranks_.rank, collectives_};
      send(outgoing_, (ranks_.rank + 1) % ranks_.world_size);
    }
    all_have_heard_ = meet(failure_ ? std::min(timeout_, seconds_to_be_heard) : timeout_);
    require(*all_have_heard_ || failure_, "{}", timeout_message(ranks_.rank, timeout_, "exit"));
  }
  if (!*all_have_heard_ || !meet(std::min(timeout_, seconds_to_tidy_up))) return false;
  read_notices();
  api().cancel(&listening_);
  api().request_free(&listening_);
  return !failure_;
}

}  // namespace stretto::cpu::mpi
