#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stretto/core/communicator.h"

// Small exchanges between hosts. Every rank must make each call; on a single rank they are free.
namespace stretto {

const char* name_of(Collective::Kind kind);

/// Exact for whole numbers below 2^53.
std::vector<double> reduced(Communicator& ranks, std::vector<double> values, ReduceBy op);
int64_t reduced(Communicator& ranks, int64_t value, ReduceBy op);
bool on_any_rank(Communicator& ranks, bool value);
/// The values of every rank, one rank after another.
std::vector<int64_t> gathered(Communicator& ranks, const std::vector<int64_t>& values);

double of_first_rank(Communicator& ranks, double value);
std::string of_rank(Communicator& ranks, int root, std::string text);

/// Throws a UsageError that names the first entry in which this rank differs from rank 0.
void require_same_on_all_ranks(Communicator& ranks, std::string_view what,
                               const std::map<std::string, std::string>& entries);

/// This rank's place among those that give the same `color`.
Ranks place_among(Communicator& ranks, int color);

/// What an Error says when a rank has waited too long.
std::string timeout_message(int rank, double seconds, std::string_view work);

/// A communicator that adds something to another.
class CommunicatorWrapper : public Communicator {
 public:
  explicit CommunicatorWrapper(CommunicatorPtr inner)
      : Communicator(inner->ranks()), inner_(std::move(inner)) {
    Communicator::set_timeout(inner_->timeout());
  }

  bool serves(Device device) const override { return inner_->serves(device); }
  void set_timeout(double seconds) override {
    Communicator::set_timeout(seconds);
    inner_->set_timeout(seconds);
  }
  bool abort(const std::exception& reason) override { return inner_->abort(reason); }

  CommunicatorPtr split(int color) override { return inner_->split(color); }

  Communicator& inner() const { return *inner_; }

 private:
  CommunicatorPtr inner_;
};

}  // namespace stretto
