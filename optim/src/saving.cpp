#include <cmath>

#include "core/check.h"
#include "stretto/autograd/ops.h"
#include "stretto/optim/optimizer.h"

namespace stretto::optim {
namespace {

/// Views of the state, named as in PyTorch's state_dict, and a copy of the rates.
StateDict whole_state(std::string_view op, Optimizer& optimizer) {
  require<UsageError>(optimizer.distribution().zero_stage == 0,
                      "{}: under ZeRO a rank has only a part of the state", op);
  StateDict all;
  for (size_t i = 0; const StateDict& state : optimizer.parameter_states()) {
    for (const auto& [name, value] : state) all[fmt::format("state.{}.{}", i, name)] = value;
    ++i;
  }
  std::vector<double> rates(optimizer.groups().size());
  for (size_t group = 0; group < rates.size(); ++group) rates[group] = optimizer.lr(group);
  all["lr"] = tensor(rates);
  return all;
}

}  // namespace

void save_optimizer(Optimizer& optimizer, const std::filesystem::path& path) {
  save_safetensors(path, whole_state("save_optimizer", optimizer));
}

void load_optimizer(Optimizer& optimizer, const std::filesystem::path& path) {
  const StateDict own = whole_state("load_optimizer", optimizer);
  const StateDict saved = load_safetensors(path).tensors;
  for (const auto& [name, value] : saved)
    require<UsageError>(own.contains(name),
                        "load_optimizer: {} has {}, which this optimizer does not keep",
                        path.string(), name);
  for (const auto& [name, value] : own) {
    require<UsageError>(saved.contains(name) && saved.at(name).shape() == value.shape(),
                        "load_optimizer: {} has no {} of shape {}", path.string(), name,
                        value.shape());
  }
  const std::vector<double> rates = saved.at("lr").to_vector<double>();
  for (const double lr : rates)
    require<UsageError>(std::isfinite(lr) && lr >= 0, "load_optimizer: {} has the learning rate {}",
                        path.string(), lr);

  const NoGrad no_grad;
  for (const auto& [name, value] : own) copy_(value, saved.at(name));
  for (size_t group = 0; group < rates.size(); ++group) optimizer.set_lr(rates[group], group);
}

}  // namespace stretto::optim
