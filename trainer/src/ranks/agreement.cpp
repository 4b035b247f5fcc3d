#include "ranks/agreement.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "distributed/loading.h"
#include "optimizers.h"
#include "ranks/memory_vote.h"
#include "stretto/autograd/ops.h"
#include "stretto/distributed/broadcast.h"
#include "stretto/distributed/sharding.h"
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
  const std::vector<OptimizerGroup> groups = groups_of(state);
  for (size_t i = 0; i < groups.size(); ++i) {
    shapes[fmt::format("the number of parameters in group {}", i)] =
        std::to_string(groups[i].group().parameters.size());
  }
  return shapes;
}

}  // namespace

CommunicatorPtr join_ranks(const TrainerOptions& options, Device device) {
  const CommunicatorPtr hosts = distributed::without_sharding(options.communicator);
  if (hosts->world_size() == 1) return single_rank();
  hosts->set_timeout(options.dist_timeout);
  require_same_on_all_ranks(*hosts, "devices", {{"it", device.is_cpu() ? "the CPU" : "a GPU"}});
  CommunicatorPtr ranks = communicator_for(device, hosts);
  const bool is_auto = options.device_train_microbatch_size.value_or(1).is_auto();
  if (is_auto) ranks = std::make_shared<MemoryVote>(ranks);
  require_same_on_all_ranks(
      *hosts, "settings",
      {{"zero_stage", std::to_string(options.zero_stage)},
       {"zero_replicas", options.zero_replicas.is_auto()
                             ? "auto"
                             : std::to_string(options.zero_replicas.value_or(0))}});
  if (options.zero_stage == 3)
    return distributed::sharding_communicator(*options.model, ranks, options.zero_replicas);
  require<UsageError>(std::ranges::none_of(options.model->parameters(), distributed::is_sharded),
                      "the model is sharded, so zero_stage must be 3");
  return ranks;
}

void broadcast_run_identity(State& state) {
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

void check_same_model(const State& state) {
  if (state.communicator->world_size() > 1)
    require_same_on_all_ranks(*state.communicator, "models", shapes_of_model(state));
}

void shard_model(Run& run) {
  const State& state = run.state;
  if (run.options.zero_stage != 3 || state.communicator->world_size() == 1) return;
  for (const auto& [group, name, participant] : run.engine.members()) {
    const std::string obstacle = participant->obstacle_to_sharding(state);
    require<UsageError>(obstacle.empty(), "{} cannot be combined with zero_stage 3: {}", name,
                        obstacle);
  }
  check_same_model(state);
  distributed::shard_parameters(*state.model, *state.communicator);
}

void broadcast_model(Run& run) {
  Communicator& ranks = *run.state.communicator;
  if (ranks.world_size() == 1) return;
  check_same_model(run.state);
  require_same_on_all_ranks(ranks, "settings", common_settings(run));
  if (run.options.zero_stage != 3) return distributed::broadcast_weights(*run.state.model, ranks);
  shard_model(run);
  distributed::shard(*run.state.model, run.state.communicator);
}

void sync_flags(Run& run) {
  State& state = run.state;
  const auto flag = [](bool value) { return value ? 1.0 : 0.0; };
  const std::vector<double> any =
      reduced(*state.communicator,
              {flag(state.is_finished()), flag(!state.is_finished()),
               flag(run.progress.save_is_due), flag(state.weights_have_changed)},
              ReduceBy::max);
  if (any[0] > 0 && any[1] > 0) state.stop_training();  // On all, so that they have one duration.
  run.progress.save_is_due = any[2] > 0;
  state.weights_have_changed = any[3] > 0;
}

void wait_for_all_ranks(Communicator& ranks, const std::future<void>* work) {
  const std::chrono::duration<double> beat(std::min(1.0, ranks.timeout() / 4));
  const auto is_busy = [&] {
    return work != nullptr && work->valid() && work->wait_for(beat) == std::future_status::timeout;
  };
  while (on_any_rank(ranks, is_busy())) {
  }
}

void together(Communicator& ranks, const std::function<void()>& work) {
  if (ranks.world_size() == 1) return work();
  std::future<void> working = std::async(std::launch::async, work);
  wait_for_all_ranks(ranks, &working);
  working.get();
}

void average_over_ranks(Communicator& ranks, std::map<std::string, Tensor>& values,
                        const Tensor& like) {
  if (ranks.world_size() == 1) return;
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const auto& [name, value] : values) names.push_back(percent_encoded(name, ""));
  const std::string own = join(names, "\n");
  const std::vector<int64_t> hashes =
      gathered(ranks, {static_cast<int64_t>(std::hash<std::string>()(own))});
  if (std::ranges::count(hashes, hashes.front()) < ranks.world_size()) {
    for (int rank = 0; rank < ranks.world_size(); ++rank) {
      for (const std::string& name : split(of_rank(ranks, rank, own), '\n'))
        values.try_emplace(percent_decoded(name), zeros_like(like));
    }
  }
  for (auto& [name, value] : values) {
    value = to(value, promote(like.dtype(), DType::float32)) / ranks.world_size();
    ranks.all_reduce(value);
  }
}

void abort_other_ranks(Communicator& ranks) try { throw; } catch (const std::exception& error) {
  ranks.abort(error);
} catch (...) {
  ranks.abort(Error("something was thrown that is not a std::exception"));
}

}  // namespace stretto
