#pragma once

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "cpu/ranks.h"
#include "cpu/store_server.h"
#include "rendezvous/store.h"

namespace stretto::cpu::rendezvous {

/// What the ranks tell each other through the store: where they are, and that one has failed or
/// left. It keeps the deadline, so that no rank waits in vain.
class Job {
 public:
  /// Returns once all ranks have reached the store.
  Job(const Launch& launch, double seconds);

  /// The address at which the others can reach this rank.
  const std::string& address() const { return address_; }
  void set(const std::string& key, const std::string& value) { store_->set(key, value); }
  /// Waits for one that `rank` sets.
  std::string get(const std::string& key, int rank);

  /// Returns the number of the collective that is about to start, unless the job has failed.
  int64_t admit();
  /// Throws if that collective cannot finish.
  void await(const std::shared_future<void>& done, int64_t number, const char* name);
  bool abort(const std::exception& reason);
  /// As the process ends. A launcher kills all ranks when one fails, so none exits early.
  void leave();

  double timeout;

 private:
  void connect();
  void agree_on_generation();
  void answer_tickets();
  void check_agreement();
  void throw_any_failure();
  void throw_any_death(const char* during);
  /// For a failure that the others may never hear of.
  [[noreturn]] void give_up(const std::string& message);
  [[noreturn]] void explain_broken_link(const char* name, std::string_view reason);
  bool meet(const std::string& key, double seconds);

  Launch launch_;
  std::optional<StoreServer> server_;
  std::unique_ptr<StoreClient> store_;
  std::string address_;
  std::string generation_;
  int64_t tickets_answered_ = 0;
  int64_t collectives_ = 0;
  std::exception_ptr failure_;
  std::optional<bool> all_have_heard_;
};

}  // namespace stretto::cpu::rendezvous
