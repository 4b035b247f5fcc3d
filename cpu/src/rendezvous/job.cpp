#include "rendezvous/job.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/check.h"
#include "core/collectives.h"
#include "core/stopwatch.h"
#include "core/text.h"

namespace stretto::cpu::rendezvous {
namespace {

constexpr double seconds_for_notice = 5;
constexpr double seconds_before_exit = 30;  // For a last checkpoint, and for loggers to close.

/// Returns false if `seconds` pass first.
bool retry_for(double seconds, const std::function<bool()>& is_done) {
  for (const Stopwatch waited; !is_done();) {
    if (waited.seconds() > seconds) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(waited.seconds() < 1 ? 2 : 50));
  }
  return true;
}

std::string death_message(std::string_view rank, const char* during) {
  return fmt::format("rank {} has died, while the others still need it for {}", rank, during);
}

}  // namespace

Job::Job(const Launch& launch, double seconds) : timeout(seconds), launch_(launch) {
  require<UsageError>(
      !launch.store_host.empty() && launch.rank >= 0 && launch.rank < launch.world_size,
      "as one of {} ranks, this process needs MASTER_ADDR, and a RANK from 0 to {}; for runs that "
      "are independent, set STRETTO_ALONE=1",
      launch.world_size, launch.world_size - 1);
  if (launch.rank == 0 && !launch.launcher_has_store) {
    server_.emplace(launch.store_port,
                    launch.store_host == "127.0.0.1" ||
                        (launch.store_host == "localhost" &&
                         environment("LOCAL_WORLD_SIZE") == std::to_string(launch.world_size)));
  }
  connect();
  agree_on_generation();
  store_->set(std::string(farewell_suffix.substr(1)), std::to_string(launch.rank));
  check_agreement();
  store_->socket().set_timeout(seconds_for_notice);
}

void Job::connect() {
  std::string reason;
  const Stopwatch waited;
  retry_for(timeout, [&] {
    std::optional<Socket> socket =
        Socket::connect(launch_.store_host, launch_.store_port,
                        std::clamp(timeout - waited.seconds(), 0.1, 10.0), reason);
    if (socket) store_ = std::make_unique<StoreClient>(*std::move(socket));
    return store_ != nullptr;
  });
  require(store_ != nullptr,
          "rank {} cannot reach the first rank at {}, port {}, within {} seconds ({}); check "
          "MASTER_ADDR and MASTER_PORT, or raise dist_timeout",
          launch_.rank, on_one_line(launch_.store_host), on_one_line(launch_.store_port), timeout,
          reason);
  store_->socket().set_timeout(timeout);
}

// A launcher's store may have served earlier programs, and earlier tries of this one. So rank 0
// takes a new prefix for the keys, and tells it to each rank that draws a ticket.
void Job::agree_on_generation() {
  store_->prefix = "/stretto/";
  generation_ = launch_.rank == 0 ? fmt::format("{}/", store_->add("generations", 1))
                                  : get(fmt::format("answers/{}", store_->add("tickets", 1)), 0);
  store_->prefix += generation_;
}

void Job::answer_tickets() {
  const std::string own = std::exchange(store_->prefix, "/stretto/");
  for (const int64_t drawn = store_->add("tickets", 0); tickets_answered_ < drawn;)
    store_->set(fmt::format("answers/{}", ++tickets_answered_), generation_);
  store_->prefix = own;
}

void Job::check_agreement() {
  // A host's own name may lead to its loopback, where other hosts would not find its ranks.
  const Socket::End own = store_->socket().own_end();
  const Socket::End seen = store_->socket().other_end();
  address_ = own.address;
  set(fmt::format("joined/{}", launch_.rank),
      fmt::format("{} {}", launch_.world_size, seen.is_loopback() ? "" : seen.address));
  for (int rank = 0; rank < launch_.world_size; ++rank) {
    const std::vector<std::string> words =
        split(get(fmt::format("joined/{}", rank), rank) + ' ', ' ');
    if (words[0] != std::to_string(launch_.world_size)) {
      const UsageError error(fmt::format("the number of ranks is {} on rank {}, and {} on rank {}",
                                         on_one_line(words[0]), rank, launch_.world_size,
                                         launch_.rank));
      abort(error);
      throw UsageError(error);
    }
    if (own.is_loopback() && !words[1].empty()) address_ = words[1];
  }
}

std::string Job::get(const std::string& key, int rank) {
  std::optional<std::string> value;
  retry_for(timeout, [&] {
    value = store_->find(key);
    if (value) return true;
    if (launch_.rank == 0 && key.starts_with("joined/")) answer_tickets();
    throw_any_failure();
    throw_any_death("connecting");
    return store_->is_lost();
  });
  if (value) return *value;
  give_up(store_->is_lost()
              ? fmt::format("rank {} has lost the first rank, at {}, while joining the others",
                            launch_.rank, on_one_line(launch_.store_host))
              : fmt::format("rank {} has not joined within {} seconds; check that all {} have "
                            "started, or raise dist_timeout",
                            rank, timeout, launch_.world_size));
}

void Job::throw_any_failure() {
  if (const std::optional<std::string> notice = failure_ ? std::nullopt : store_->find("failure");
      notice && !notice->empty()) {
    failure_ = notice->front() == 'u' ? std::make_exception_ptr(UsageError(notice->substr(1)))
                                      : std::make_exception_ptr(Error(notice->substr(1)));
    if (notice->front() == 'g') all_have_heard_ = false;
  }
  if (failure_) std::rethrow_exception(failure_);
}

// Gloo does not always notice that a connection has closed, but the store does.
void Job::throw_any_death(const char* during) {
  if (const std::optional<std::string> dead = store_->find(std::string(lost_suffix.substr(1))))
    give_up(death_message(on_one_line(*dead), during));
}

void Job::give_up(const std::string& message) {
  all_have_heard_ = false;
  if (!generation_.empty() && store_->add("failures", 1) == 1)
    store_->set("failure", fmt::format("g{}", message));
  failure_ = std::make_exception_ptr(Error(message));
  std::rethrow_exception(failure_);
}

void Job::explain_broken_link(const char* name, std::string_view reason) {
  retry_for(0.5, [&] {
    throw_any_failure();
    throw_any_death(name);
    return store_->is_lost();
  });
  give_up(
      store_->is_lost() && !launch_.launcher_has_store
          ? death_message("0", name)
          : fmt::format("rank {} has lost another rank during {}: {}", launch_.rank, name, reason));
}

int64_t Job::admit() {
  if (failure_) std::rethrow_exception(failure_);
  return ++collectives_;
}

void Job::await(const std::shared_future<void>& done, int64_t number, const char* name) {
  if (failure_) std::rethrow_exception(failure_);
  for (const Stopwatch waited;
       done.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout;) {
    throw_any_failure();
    const std::vector<std::string> left = split(store_->find("left").value_or(""), ' ');
    if (left.size() == 2 && parse_number(left[1]) < static_cast<double>(number))
      give_up(fmt::format("rank {} has ended, while the others still need it for {}",
                          on_one_line(left[0]), name));
    if (left.size() != 2) throw_any_death(name);
    if (waited.seconds() > timeout) give_up(timeout_message(launch_.rank, timeout, name));
  }
  try {
    done.get();
  } catch (const std::exception& error) {
    explain_broken_link(name, error.what());
  }
}

bool Job::meet(const std::string& key, double seconds) {
  int64_t arrived = store_->add(key, 1);
  // The first rank may take the store away once it has seen all arrive.
  return retry_for(std::min(seconds, timeout), [&] {
    return arrived >= launch_.world_size || (arrived = store_->add(key, 0), store_->is_lost());
  });
}

bool Job::abort(const std::exception& reason) {
  if (!failure_) {
    failure_ = std::make_exception_ptr(Error(reason.what()));
    const bool is_usage = dynamic_cast<const UsageError*>(&reason) != nullptr;
    if (store_->add("failures", 1) == 1)
      store_->set("failure", fmt::format("{}rank {}: {:.2000}", is_usage ? 'u' : 'e', launch_.rank,
                                         reason.what()));
  }
  if (!all_have_heard_) all_have_heard_ = meet("heard", seconds_for_notice) && !store_->is_lost();
  return *all_have_heard_;
}

void Job::leave() {
  if (failure_) {
    if (all_have_heard_ == true) meet("tidy", seconds_before_exit);
    return;
  }
  store_->set("left", fmt::format("{} {}", launch_.rank, collectives_));
  int64_t arrived = store_->add("ended", 1);
  retry_for(timeout, [&] {
    return arrived >= launch_.world_size || store_->find("failure") ||
           (arrived = store_->add("ended", 0), store_->is_lost());
  });
}

}  // namespace stretto::cpu::rendezvous
