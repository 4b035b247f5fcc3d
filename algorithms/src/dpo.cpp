#include "stretto/algorithms/dpo.h"

#include "core/check.h"
#include "core/token_batch.h"
#include "stretto/autograd/ops.h"
#include "stretto/nn/decoders.h"
#include "stretto/nn/lora.h"

namespace stretto::algorithms {
namespace {

/// A decoder with the loss of preference pairs. Its parameters keep their names.
class PreferenceModel : public nn::Model {
 public:
  PreferenceModel(const std::shared_ptr<nn::Decoder>& decoder, double beta)
      : decoder_(add_module("", decoder)), beta_(beta) {
    metadata() = decoder->metadata();
    decoder->eval();
    allow_capture();
  }

  void train(bool training) override {
    Model::train(training);
    decoder_->eval();
  }

  Tensor forward(const Tensor& tokens) override { return decoder_(tokens); }

  nn::Outputs named_outputs(const Batch& batch) override {
    if (!batch.targets.defined()) return (*decoder_)(batch);
    require<UsageError>(batch.extras.contains(is_chosen_key),
                        "dpo: the data must be preference pairs, with 'chosen' and 'rejected'");
    const Tensor before = reference_losses(batch);
    const Tensor rewards = (before - decoder_->token_losses(batch)) * beta_;
    const Tensor is_chosen = batch.extras.at(is_chosen_key) != 0;
    return {{},
            {{"chosen_reward", where(is_chosen, rewards, 0).sum(1)},
             {"rejected_reward", where(is_chosen, 0, rewards).sum(1)}}};
  }

  nn::Losses named_losses(const nn::Outputs& outputs, const Batch& /*batch*/) override {
    const Tensor margins = outputs.at("chosen_reward") - outputs.at("rejected_reward");
    return {{"total", -mean(logsigmoid(margins))},
            {"misranked", mean(to(margins <= 0, margins.dtype()))}};
  }

  /// Each pair counts once, however long it is.
  Tensor loss_weight(const Batch& /*batch*/) const override { return {}; }

  std::optional<nn::BucketedBatch> bucketed(const Batch& batch) const override {
    return decoder_->bucketed(batch);
  }
  StateDict adapt_weights(StateDict weights) const override {
    return decoder_->adapt_weights(std::move(weights));
  }
  void check_config(const std::filesystem::path& folder) const override {
    decoder_->check_config(folder);
  }

  StateDict reference;  ///< The first values of the parameters that train; empty until then.
  bool has_been_trained = true;

 private:
  Tensor reference_losses(const Batch& batch) {
    require<UsageError>(!reference.empty() || !has_been_trained,
                        "dpo: weights alone do not hold the reference to score against; the run's "
                        "log has its scores");
    const NoGrad no_grad;
    std::vector<std::pair<Tensor, Tensor>> present;
    const auto restore = [&] {
      for (const auto& [parameter, values] : present) copy_(parameter, values);
    };
    try {
      for (const auto& [name, parameter] : named_parameters()) {
        if (!reference.contains(name)) continue;
        present.emplace_back(parameter, clone(parameter));
        copy_(parameter, reference.at(name));
      }
      Tensor losses = decoder_->token_losses(batch);
      restore();
      return losses;
    } catch (...) {
      restore();
      throw;
    }
  }

  nn::ChildOf<nn::Decoder> decoder_;
  double beta_;
};

class Dpo : public Algorithm {
 public:
  explicit Dpo(const DpoOptions& options) : options_(checked("dpo", options)) {}

  std::string name() const override { return "DPO"; }
  std::vector<Option> describe() override { return options_.describe(); }
  std::string obstacle_to_sharding(const State& state) const override {
    return nn::lora_parameters(*state.model).empty()
               ? "without lora, its reference is a copy of the whole model"
               : "";
  }
  bool uses(Event event) const override {
    return event == Event::init || event == Event::fit_start;
  }
  bool supports_train_step() const override { return false; }
  std::string conflict_with(const Algorithm& other) const override {
    return other.name() == "SeqLengthWarmup" ? "a shorter row would lose the rejected answer" : "";
  }
  void persist(const StateArchive& archive) override {
    if (model_) archive.keep("reference", model_->reference);
  }

  void apply(Event event, State& state, Logger& /*logger*/) override {
    if (event == Event::init) {
      const auto decoder = std::dynamic_pointer_cast<nn::Decoder>(state.model);
      require<UsageError>(decoder != nullptr,
                          "dpo: the model must be a language model, an nn::Decoder");
      state.model = model_ = std::make_shared<PreferenceModel>(decoder, options_.beta);
      model_->has_been_trained = !state.train_dataloader;
    } else if (model_->reference.empty()) {
      for (const auto& [name, parameter] : model_->named_parameters()) {
        if (parameter.requires_grad()) model_->reference[name] = clone(parameter.detach());
      }
    }
  }

 private:
  DpoOptions options_;
  std::shared_ptr<PreferenceModel> model_;
};

}  // namespace

std::vector<Option> DpoOptions::describe() {
  return {{"beta",
           beta,
           "The higher it is, the nearer the model stays to the reference",
           {Range::above(0)}}};
}

AlgorithmPtr dpo(const DpoOptions& options) { return std::make_shared<Dpo>(options); }

}  // namespace stretto::algorithms
