#include "checkpoint/optimizer_state.h"

#include <algorithm>

#include "core/check.h"
#include "core/collectives.h"
#include "core/memory/views.h"
#include "core/text.h"
#include "distributed/loading.h"
#include "nn/saved_weights.h"
#include "optimizers.h"

namespace stretto {
namespace {

/// The names of the optimized parameters. One that is not the model's is named by its position.
std::vector<std::string> parameter_names(const State& state) {
  const nn::Named<Tensor> named = state.model->named_parameters();
  std::vector<std::string> names;
  for (const Tensor& parameter : optimized_parameters(state)) {
    const auto own =
        std::ranges::find_if(named, [&](const auto& entry) { return entry.second.is(parameter); });
    names.push_back(own != named.end() ? own->first : fmt::format("#{}", names.size()));
  }
  return names;
}

/// A tensor that is kept for a parameter, over all ranks.
struct KeptTensor {
  std::string name;
  Shape shape;
  DType dtype;
};

std::vector<std::vector<KeptTensor>> kept_tensors(const State& state) {
  std::vector<std::vector<KeptTensor>> all;
  for (const OptimizerGroup& one : groups_of(state)) {
    for (const Tensor& parameter : one.group().parameters) {
      std::vector<KeptTensor>& kept = all.emplace_back();
      kept.push_back({"step", {}, DType::int64});
      for (const std::string& name : one.group().rule.moment_names()) {
        if (!name.empty()) kept.push_back({name, parameter.shape(), parameter.dtype()});
      }
    }
  }
  return all;
}

Tensor saved_tensor(const Checkpoint& checkpoint, const std::string& parameter,
                    const std::string& name) {
  const auto found = checkpoint.tensors.find(
      fmt::format("optimizers/state/{}/{}", percent_encoded(parameter, "/"), name));
  return found != checkpoint.tensors.end() ? found->second : Tensor();
}

void take_own_rows(const StateDict& own, const std::string& name, const Tensor& whole) {
  if (!own.contains(name) || own.at(name).numel() == 0) return;
  const Tensor& rows = own.at(name);
  const bool is_part = own.contains("first_row") && rows.dim() > 0;
  nn::copy_in_pieces(
      rows,
      is_part ? views::narrow(whole, 0, own.at("first_row").item<int64_t>(), rows.size(0)) : whole);
}

}  // namespace

void save_parameter_states(const State& state, Checkpoint& checkpoint) {
  if (distributed::is_replica(*state.communicator)) return;
  const StateArchive archive =
      StateArchive(checkpoint, StateArchive::Direction::save).within("optimizers").within("state");
  std::vector<StateDict> states = optimizer_states(state);
  const std::vector<std::string> names = parameter_names(state);
  for (size_t i = 0; i < names.size(); ++i) {
    states[i].erase("first_row");
    archive.keep(names[i], states[i]);
  }
}

void load_parameter_states(const State& state, Checkpoint& checkpoint) {
  Communicator& ranks = *state.communicator;
  const StateArchive root(checkpoint, StateArchive::Direction::load);
  if (!on_any_rank(ranks, root.within("optimizers").contains("state"))) return;
  const std::vector<StateDict> states = optimizer_states(state);
  const std::vector<std::string> names = parameter_names(state);
  const std::vector<std::vector<KeptTensor>> kept = kept_tensors(state);

  std::vector<double> fits(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const auto is_saved = [&](const KeptTensor& one) {
      const Tensor saved = saved_tensor(checkpoint, names[i], one.name);
      return saved.defined() && saved.shape() == one.shape;
    };
    const bool was_loaded = names[i].starts_with('#') || root.within("model").contains(names[i]);
    fits[i] = was_loaded && std::ranges::all_of(kept[i], is_saved) ? 1 : 0;
  }
  fits = reduced(ranks, fits, ReduceBy::max);

  std::vector<std::string> fresh;
  for (size_t i = 0; i < names.size(); ++i) {
    if (fits[i] == 0) {
      fresh.push_back(names[i]);
      continue;
    }
    for (const auto& [name, shape, dtype] : kept[i]) {
      const Tensor saved = saved_tensor(checkpoint, names[i], name);
      take_own_rows(states[i], name, distributed::from_first_rank(ranks, saved, shape, dtype));
    }
  }
  if (fresh.empty()) return;
  warn("the checkpoint has no state for this optimizer, which starts afresh for {}",
       fresh.size() == names.size() ? "every parameter" : first_few(fresh));
}

}  // namespace stretto
