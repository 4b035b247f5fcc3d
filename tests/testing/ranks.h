#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stretto/trainer/trainer.h"

namespace stretto::testing {

using RankWork = std::function<void(const CommunicatorPtr&)>;

/// Runs `work` on a thread for each rank, joined as a host program's own communicator would join
/// them. It also checks that their collectives match. Returns each one's error; empty for none.
std::vector<std::string> errors_on_threads(int count, const RankWork& work);
/// The same, where none may fail.
void on_threads(int count, const RankWork& work);
/// The same; but under a launcher, on its ranks if there are that many, and else not at all.
void on_ranks(int count, const RankWork& work);

/// The same ranks, which call `hear` before each collective.
CommunicatorPtr overheard(const CommunicatorPtr& ranks,
                          std::function<void(const Collective&)> hear);

/// A small ResNet on 37 images, so that each epoch ends with a batch of 12 and then one of 1. Ranks
/// after the first start with other weights.
TrainerOptions run_on(const CommunicatorPtr& ranks, const Time& max_duration,
                      DType dtype = DType::float32, Device device = {});

/// At stage 3. Its head is tied to its embeddings, and five ranks divide none of its matrices
/// evenly.
TrainerOptions sharded_llama_run(const CommunicatorPtr& ranks, int64_t batch_size);

/// Trains, and returns the loss of each batch as this rank sees it logged; on others, nothing.
std::vector<double> losses_of(TrainerOptions options);
/// Whether this rank's parameters and buffers have the bits of the first one's.
bool matches_first_rank(const nn::Module& model, Communicator& ranks);

/// Every collective, on every type that ranks exchange.
void check_collectives(Communicator& ranks, Device device);

}  // namespace stretto::testing
