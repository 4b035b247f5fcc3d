#include "guest/needs.h"

#include <algorithm>

#include "batches.h"
#include "core/check.h"
#include "generator_scope.h"
#include "loop/auto_microbatching.h"
#include "nn/losses.h"
#include "optimizers.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/surgery.h"

namespace stretto {
namespace {

constexpr int64_t mebibyte = 1 << 20;

int64_t dense_bytes(const Tensor& x) { return x.numel() * size_of(x.dtype()); }

struct ModelBytes {
  explicit ModelBytes(const nn::Module& model) {
    for (const Tensor& parameter : model.parameters())
      (parameter.requires_grad() ? trained : frozen) += dense_bytes(parameter);
    for (const auto& [name, buffer] : model.named_buffers()) frozen += dense_bytes(buffer);
  }

  int64_t trained = 0;
  int64_t frozen = 0;
};

/// With its activations checkpointed. A train_step's and some methods' are not the model's own
/// loss, and are left to the first step.
void run_smallest_microbatch(const State& state) {
  nn::Model& model = *state.model;
  std::optional spare = Generator(0);
  const GeneratorScope random(spare);
  const nn::ModeScope modes(model);
  std::vector<std::pair<Tensor, Tensor>> buffers;
  for (const auto& [name, buffer] : model.named_buffers())
    buffers.emplace_back(buffer, clone(buffer));
  try {
    const DataSpec& spec = state.train_data_spec;
    const Batch whole = fetch(state, *state.train_dataloader, spec, {0, 0, 1}).value_or(Batch());
    const Batch batch = microbatches_of(whole, smallest_microbatch(model), spec).at(0);
    model.train();
    nn::checkpoint_blocks(model);
    const GradMode recording(true);
    in_precision(state, [&] {
      return mean(nn::loss_to_train(model.named_losses(model(batch), batch)));
    }).backward();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {  // NOLINT(*-empty-catch): the first step will say what is wrong.
  }
  nn::checkpoint_blocks(model, false);
  model.zero_grad();
  const NoGrad no_grad;
  for (const auto& [buffer, before] : buffers) copy_(buffer, before);
}

}  // namespace

int64_t overhead_of(const Budget& budget) { return (56 + 4 * int64_t{budget.threads}) * mebibyte; }

void check_budget(const State& state, const TrainerOptions& options, const Budget& budget,
                  MemoryMeter& meter) {
  const ModelBytes model(*state.model);
  // A file of weights is read beside the model, which adapters may since have narrowed.
  const int64_t to_load = meter.take_peak_bytes();
  const int64_t before = meter.live_bytes();
  const auto refuse = [&](int64_t bytes, const char* exactness) {
    fail<OutOfMemory>(
        "a memory budget of {} MiB is too small to train on one sample; it would take {}{} MiB",
        budget.memory_bytes.value_or(0) / mebibyte, exactness,
        ceil_div(bytes + overhead_of(budget), mebibyte));
  };
  // With no room even for gradients, finding the exact figure would go far past the budget. Adam
  // keeps two moments, and a checkpoint copies them and the weights.
  if (state.resumed_from.empty() && before + model.trained > meter.limit())
    refuse(std::max(to_load, before + 6 * model.trained + model.frozen + 8 * mebibyte), "about ");

  pack_optimizers(state);
  meter.take_peak_bytes();
  const int64_t steady = meter.live_bytes();
  run_smallest_microbatch(state);
  const int64_t to_step = meter.take_peak_bytes();

  // A checkpoint is copied as it is written, and read whole.
  const bool has_adapters = std::ranges::any_of(options.algorithms, [&](const AlgorithmPtr& one) {
    return !one->adapter_parameters(*state.model).empty();
  });
  int64_t checkpoint = model.trained + (has_adapters ? 0 : model.frozen);
  for (const StateDict& kept : optimizer_states(state)) {
    for (const auto& [name, value] : kept) checkpoint += dense_bytes(value);
  }
  const int64_t to_save = options.save_folder.empty() ? 0 : steady + checkpoint;
  // A sixteenth more for a step, since a later one may differ a little.
  const int64_t needed = std::max({to_load, to_save, to_step + (to_step - steady) / 16 + mebibyte});
  if (state.resumed_from.empty() && needed > meter.limit()) refuse(needed, "");
  meter.trim();
}

}  // namespace stretto
