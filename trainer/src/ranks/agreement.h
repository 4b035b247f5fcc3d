#pragma once

#include <future>

#include "trainer/run.h"

// What makes the ranks of a run one. Every rank must make each call.
namespace stretto {

/// `options.communicator`, made ready for the device and for the options.
CommunicatorPtr join_ranks(const TrainerOptions& options, Device device);

/// Gives every rank the first one's name and id for the run.
void share_identity(State& state);
/// Each rank's own, from the first one's. They have one seed, by which loaders order their data.
Generator generator_for_rank(const Communicator& ranks, const Generator& first);
/// Those of all ranks.
std::vector<Generator> gather_generators(Communicator& ranks, const Generator& own);

/// Throws a UsageError if the ranks' settings or models differ. Else gives all the first's weights.
void share_model(Run& run);

/// Within a catch block: ends the other ranks' work with the same message.
void tell_ranks_of_failure(Communicator& ranks);

/// Returns once no rank's `work` is still going. That may take longer than the timeout, which then
/// catches only a rank that has died or frozen.
void wait_together(Communicator& ranks, const std::future<void>* work);

/// Makes each of `losses` its mean over the ranks. One that a rank lacks counts as zero there.
void average_losses(Communicator& ranks, std::map<std::string, Tensor>& losses);

}  // namespace stretto
