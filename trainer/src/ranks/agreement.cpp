#include "ranks/agreement.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "ranks/memory_vote.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/ranks.h"

namespace stretto {
namespace {

std::map<std::string, std::string> common_settings(Run& run) {
  std::map<std::string, std::string> settings = run.settings();
  for (const char* own : {"threads", "seed", "custom_kernels"}) settings.erase(own);
  settings["device"] = run.state.device.is_cpu() ? "cpu" : "gpu";
  settings["save_folder"] = run.options.save_folder.empty() ? "" : "given";
  settings["save_weights_only"] = fmt::to_string(run.options.save_weights_only);
  for (const Evaluator& evaluator : run.state.evaluators)
    settings["the evaluator " + evaluator.label] = evaluator.when ? "when asked" : "at intervals";
  if (const data::LoaderPtr& loader = run.state.train_dataloader;
      loader && loader->options().share.value_or(data::RankShare{0, 0}).world_size == 1)
    settings.erase("train_samples");  // Each rank has a dataset of its own.
  settings.erase("train_labels");     // check_same_data has a better message.
  return settings;
}

std::map<std::string, std::string> shapes_of_model(const State& state) {
  std::map<std::string, std::string> shapes;
  for (const auto& [name, value] : state.model->state_dict())
    shapes[name] = fmt::format("{} {}", value.dtype(), value.shape());
  for (size_t i = 0; state.optimizer && i < state.optimizer->groups().size(); ++i) {
    shapes[fmt::format("the number of parameters in group {}", i)] =
        std::to_string(state.optimizer->groups()[i].parameters.size());
  }
  return shapes;
}

}  // namespace

CommunicatorPtr join_ranks(const TrainerOptions& options, Device device) {
  const CommunicatorPtr& hosts = options.communicator;
  if (hosts->world_size() == 1) return single_rank();
  hosts->set_timeout(options.dist_timeout);
  require_same_on_all_ranks(*hosts, "devices", {{"it", device.is_cpu() ? "the CPU" : "a GPU"}});
  CommunicatorPtr ranks = communicator_for(device, hosts);
  const bool is_auto = options.device_train_microbatch_size.value_or(1).is_auto();
  if (is_auto) return std::make_shared<MemoryVote>(ranks);
  return ranks;
}

void share_identity(State& state) {
  state.run_name = of_rank(*state.communicator, 0, state.run_name);
  state.run_id = of_rank(*state.communicator, 0, state.run_id);
}

Generator generator_for_rank(const Communicator& ranks, const Generator& first) {
  constexpr uint64_t rank_streams = uint64_t{1} << 61U;
  return ranks.rank() == 0 ? first : first.fork(rank_streams + ranks.rank()).fork(first.position());
}

std::vector<Generator> gather_generators(Communicator& ranks, const Generator& own) {
  const auto bits = [](uint64_t value) { return std::bit_cast<int64_t>(value); };
  const std::vector<int64_t> all =
      gathered(ranks, {bits(own.seed()), bits(own.stream()), bits(own.position())});
  std::vector<Generator> generators;
  for (size_t i = 0; i < all.size(); i += 3)
    generators.emplace_back(all[i], all[i + 1], all[i + 2]);
  return generators;
}

void share_model(Run& run) {
  Communicator& ranks = *run.state.communicator;
  if (ranks.world_size() == 1) return;
  require_same_on_all_ranks(ranks, "models", shapes_of_model(run.state));
  require_same_on_all_ranks(ranks, "settings", common_settings(run));
  const NoGrad no_grad;
  for (const auto& [name, value] : run.state.model->state_dict()) {
    const Tensor packed = contiguous(value);
    ranks.broadcast(packed);
    if (ranks.rank() != 0 && !packed.is(value)) copy_(value, packed);
  }
}

void wait_together(Communicator& ranks, const std::future<void>* work) {
  const std::chrono::duration<double> beat(std::min(1.0, ranks.timeout() / 4));
  const auto is_busy = [&] {
    return work != nullptr && work->valid() && work->wait_for(beat) == std::future_status::timeout;
  };
  while (on_any_rank(ranks, is_busy())) {
  }
}

void average_losses(Communicator& ranks, std::map<std::string, Tensor>& losses) {
  if (ranks.world_size() == 1) return;
  std::vector<std::string> names;
  names.reserve(losses.size());
  for (const auto& [name, loss] : losses) names.push_back(percent_encoded(name, ""));
  const std::string own = join(names, "\n");
  const std::vector<int64_t> hashes =
      gathered(ranks, {static_cast<int64_t>(std::hash<std::string>()(own))});
  const Tensor total = losses.at("total");
  if (std::ranges::count(hashes, hashes.front()) < ranks.world_size()) {
    for (int rank = 0; rank < ranks.world_size(); ++rank) {
      for (const std::string& name : split(of_rank(ranks, rank, own), '\n'))
        losses.try_emplace(percent_decoded(name), zeros_like(total));
    }
  }
  for (auto& [name, loss] : losses) {
    loss = to(loss, promote(total.dtype(), DType::float32)) / ranks.world_size();
    ranks.all_reduce(loss);
  }
}

void tell_ranks_of_failure(Communicator& ranks) try { throw; } catch (const std::exception& error) {
  ranks.abort(error);
} catch (...) {
  ranks.abort(Error("something was thrown that is not a std::exception"));
}

}  // namespace stretto
