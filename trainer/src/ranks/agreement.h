#pragma once

#include <future>

#include "trainer/run.h"

// Keeps the ranks of a run in agreement. Every rank must make each call.
namespace stretto {

/// Returns `options.communicator`, set up for the device and the options.
CommunicatorPtr join_ranks(const TrainerOptions& options, Device device);

/// Gives every rank the first one's name and id for the run.
void broadcast_run_identity(State& state);
/// Derives this rank's generator from the first rank's. All share one seed, by which loaders order
/// their data.
Generator generator_for_rank(const Communicator& ranks, const Generator& first);
/// Every rank's generator, in the order of the ranks.
std::vector<Generator> gather_generators(Communicator& ranks, const Generator& own);

/// Throws a UsageError that names a tensor in which the ranks' models differ.
void check_same_model(const State& state);
/// At ZeRO's stage 3, refuses what cannot work there, and shards the parameters that are whole.
void shard_model(Run& run);
/// Gives every rank the first one's weights. Throws a UsageError if their settings or models
/// differ.
void broadcast_model(Run& run);

/// Within a catch block: ends the other ranks' work with the same message.
void abort_other_ranks(Communicator& ranks);

/// Returns once every rank's `work` has ended. The ranks exchange heartbeats meanwhile, so the
/// timeout catches only a rank that has died or frozen.
void wait_for_all_ranks(Communicator& ranks, const std::future<void>* work);

/// The same, for work that may take long on some ranks, as an upload does. It must not use `ranks`.
void together(Communicator& ranks, const std::function<void()>& work);

/// A callback may stop training or change the weights on one rank alone, and only the first rank
/// knows when to save. This makes each of those decisions hold for all.
void sync_flags(Run& run);

/// Replaces each of `values` with its mean over the ranks, in the type of `like` or float32. One
/// that a rank lacks counts as zero there.
void average_over_ranks(Communicator& ranks, std::map<std::string, Tensor>& values,
                        const Tensor& like);

}  // namespace stretto
