#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <optional>

#include "mpi/library.h"

namespace stretto::cpu::mpi {

/// Sees to it that no rank waits in vain: it keeps the deadline, and carries word of a rank that
/// has failed or left. MPI may use its memory until the process ends, so it is never destroyed.
class Fellowship {
 public:
  /// `side` is a communicator for its own use.
  Fellowship(MPI_Comm side, const Ranks& ranks, double timeout);

  void set_timeout(double seconds) { timeout_ = seconds; }
  /// Returns the number of the collective that is about to start, unless the job has failed.
  int64_t admit();
  /// Throws if that collective cannot finish.
  void await(MPI_Request& request, int64_t number, const char* name);
  bool has_failed() const { return failure_ != nullptr; }

  bool abort(const std::exception& reason);
  /// As the process ends. Returns whether all ranks have got this far, and in good order.
  bool leave();

 private:
  struct Notice {
    enum class Kind : uint8_t { left, error, usage_error };

    Kind kind{};
    int rank = 0;
    int64_t collectives = 0;  ///< That the rank has started.
    std::array<char, 2000> text{};
  };

  void listen();
  void read_notices();
  void send(const Notice& notice, int rank) const;
  bool meet(double seconds) const;

  MPI_Comm side_;
  Ranks ranks_;
  double timeout_;
  int64_t collectives_ = 0;
  Notice incoming_;
  Notice outgoing_;
  MPI_Request listening_ = nullptr;
  std::optional<Notice> departure_;
  std::exception_ptr failure_;
  bool others_know_ = false;
  std::optional<bool> all_have_heard_;
};

}  // namespace stretto::cpu::mpi
