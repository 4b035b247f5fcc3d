#pragma once

#include <future>

#include "trainer/run.h"

// Keeps the ranks of a run in agreement. Every rank must make each call.
namespace stretto {

/// `options.communicator`, made ready for the device and for the options.
CommunicatorPtr join_ranks(const TrainerOptions& options, Device device);

/// Gives every rank the first one's name and id for the run.
void broadcast_run_identity(State& state);
/// Each rank's own, from the first one's. They have one seed, by which loaders order their data.
Generator generator_for_rank(const Communicator& ranks, const Generator& first);
/// Those of all ranks.
std::vector<Generator> gather_generators(Communicator& ranks, const Generator& own);

/// Throws a UsageError if the ranks' settings or models differ. Else gives all the first's weights.
void broadcast_model(Run& run);

/// Within a catch block: ends the other ranks' work with the same message.
void abort_other_ranks(Communicator& ranks);

/// Returns once no rank's `work` is still going. That may take longer than the timeout, which then
/// catches only a rank that has died or frozen.
void wait_for_all_ranks(Communicator& ranks, const std::future<void>* work);

/// A callback may stop training or change the weights on one rank alone, and only the first rank
/// knows when to save. This makes each of those decisions hold for all.
void sync_flags(Run& run);

/// Replaces each of `values` with its mean over the ranks, in the type of `like` or float32. One
/// that a rank lacks counts as zero there.
void average_over_ranks(Communicator& ranks, std::map<std::string, Tensor>& values,
                        const Tensor& like);

}  // namespace stretto
