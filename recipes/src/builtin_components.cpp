

#include "builtin_datasets.h"
#include "stretto/algorithms/all.h"
#include "stretto/recipes/registry.h"
#include "stretto/trainer/callbacks.h"
#include "stretto/trainer/remote_loggers.h"

namespace stretto::recipes {
namespace {

/// Adds components by the functions that make them, from which it takes the type of their options.
template <class Product>
auto adder_for(Catalog<Product>& catalog) {
  return
      [&catalog]<class... Options>(const ComponentInfo& info, Product (*make)(const Options&...)) {
        if constexpr (sizeof...(Options) == 0) {
          catalog.add(info, [make](NoOptions) { return make(); });
        } else {
          catalog.template add<Options...>(info, make);
        }
      };
}

void add_optimizers(Catalog<optim::UpdateRule>& optimizers) {
  const auto as_rule = [](const auto& options) { return optim::UpdateRule(options); };
  optimizers.add<optim::DecoupledSgdwOptions>(
      {"decoupled_sgdw", "SGD whose weight decay does not depend on the rate"}, as_rule);
  optimizers.add<optim::DecoupledAdamwOptions>(
      {"decoupled_adamw", "Adam whose weight decay does not depend on the rate"}, as_rule);
  optimizers.add<optim::SgdOptions>({"sgd", "PyTorch's SGD"}, as_rule);
  optimizers.add<optim::AdamOptions>({"adam", "PyTorch's Adam"}, as_rule);
  optimizers.add<optim::AdamwOptions>({"adamw", "PyTorch's AdamW"}, as_rule);
  optimizers.add<optim::RadamOptions>({"radam", "PyTorch's RAdam: Adam that needs no warm-up"},
                                      as_rule);
  optimizers.add<optim::RmspropOptions>({"rmsprop", "PyTorch's RMSprop"}, as_rule);
  optimizers.add<optim::MuonOptions>(
      {"muon", "Orthogonalized momentum, for the weights of hidden layers"}, as_rule);
}

void add_schedulers(Catalog<optim::Scheduler>& schedulers) {
  const auto add = adder_for(schedulers);
  add({"step", "Drops by gamma at even intervals"}, optim::step);
  add({"multistep", "Drops by gamma at each milestone"}, optim::multistep);
  add({"constant", "A fixed factor until t_max, and then 1"}, optim::constant);
  add({"linear_decay", "A straight line from alpha_i to alpha_f", {"linear"}}, optim::linear);
  add({"exponential", "Shrinks smoothly, by gamma in each period"}, optim::exponential);
  add({"cosine_decay", "Half a cosine from 1 to alpha_f", {"cosine_annealing"}},
      optim::cosine_annealing);
  add({"cosine_warmrestart", "Cosine decay, again and again", {"cosine_annealing_warm_restarts"}},
      optim::cosine_annealing_warm_restarts);
  add({"polynomial", "A power curve from 1 to alpha_f"}, optim::polynomial);
  add({"multistep_with_warmup", "A warm-up, and then multistep"}, optim::multistep_with_warmup);
  add({"linear_decay_with_warmup", "A warm-up, and then linear_decay", {"linear_with_warmup"}},
      optim::linear_with_warmup);
  add({"constant_with_warmup", "A warm-up, and then a fixed factor"}, optim::constant_with_warmup);
  add({"cosine_decay_with_warmup",
       "A warm-up, and then cosine_decay",
       {"cosine_annealing_with_warmup"}},
      optim::cosine_annealing_with_warmup);
  add({"polynomial_with_warmup", "A warm-up, and then polynomial"}, optim::polynomial_with_warmup);
  add({"warmup", "A warm-up alone, to list beside another scheduler"}, optim::warmup);
}

void add_algorithms(Catalog<AlgorithmPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({.name = "alibi",
       .summary = "Has attention fall with distance, and trains on short rows",
       .lifts_length_limit = true,
       .unsuited_for = {"vit", "efficientnet", "unet", "tagging"}},
      algorithms::alibi);
  add({.name = "augmix",
       .summary = "Blends each image with chains of random operations on it",
       .unsuited_for = {"segmentation"}},
      algorithms::augmix);
  add({.name = "blurpool", .summary = "Blurs before each downsampling", .unsuited_for = {"vit"}},
      algorithms::blurpool);
  add({"channels_last", "Stores filters in the order of the activations"},
      algorithms::channels_last);
  add({.name = "colout",
       .summary = "Drops random rows and columns of the images",
       .needs_images = true},
      algorithms::colout);
  add({.name = "cutmix",
       .summary = "Pastes a box from another image, and mixes the targets",
       .needs_images = true},
      algorithms::cutmix);
  add({.name = "cutout", .summary = "Blanks random squares of the images", .needs_images = true},
      algorithms::cutout);
  add({"dpo", "Trains a language model on preference pairs"}, algorithms::dpo);
  add({"ema", "Evaluates and saves a moving average of the weights"}, algorithms::ema);
  add({"factorize", "Splits each wide layer into two narrow ones"}, algorithms::factorize);
  add({"fused_layernorm", "Layer norm as Apex has it: one kernel, in 16 bits under amp"},
      algorithms::fused_layernorm);
  add({.name = "gated_linear_units",
       .summary = "Gates each feed-forward of a transformer",
       .unsuited_for = {"vit", "efficientnet", "unet"}},
      algorithms::gated_linear_units);
  add({.name = "ghost_batchnorm",
       .summary = "Normalizes small chunks of a large batch",
       .unsuited_for = {"vit"}},
      algorithms::ghost_batchnorm);
  add({"gradient_clipping", "Limits the gradients"}, algorithms::gradient_clipping);
  add({"gyro_dropout", "Trains a fixed set of dropout masks, a few at a time"},
      algorithms::gyro_dropout);
  add({.name = "label_smoothing",
       .summary = "Spreads a little of each target over all classes",
       .needs_classes = true,
       .unsuited_for = {"multi_label", "tagging"}},
      algorithms::label_smoothing);
  add({"layer_freezing", "Stops training the first layers, more of them each epoch"},
      algorithms::layer_freezing);
  add({"logit_cap", "Bounds a language model's logits softly"}, algorithms::logit_cap);
  add({"lora", "Freezes the model, and trains two thin matrices for each linear layer"},
      algorithms::lora);
  add({"low_precision_groupnorm", "Keeps group norm in 16 bits"},
      algorithms::low_precision_groupnorm);
  add({"low_precision_layernorm", "Keeps layer norm in 16 bits"},
      algorithms::low_precision_layernorm);
  add({.name = "mixup",
       .summary = "Blends pairs of samples, and their targets",
       .needs_images = true},
      algorithms::mixup);
  add({"no_op_model", "Replaces the model by one weight, to time the data"},
      algorithms::no_op_model);
  add({.name = "progressive_resizing",
       .summary = "Trains on small images first",
       .needs_images = true},
      algorithms::progressive_resizing);
  add({"qk_norm", "Normalizes attention's queries and keys"}, algorithms::qk_norm);
  add({.name = "randaugment",
       .summary = "Puts each image through random operations",
       .unsuited_for = {"segmentation"}},
      algorithms::randaugment);
  add({"sam", "Takes the gradient from a little way uphill"}, algorithms::sam);
  add({"scale_schedule", "Shortens or lengthens the run and its schedule"},
      algorithms::scale_schedule);
  add({.name = "selective_backprop",
       .summary = "Trains on the samples with a high loss",
       .unsuited_for = {"embedding", "segmentation"}},
      algorithms::selective_backprop);
  add({.name = "seq_length_warmup",
       .summary = "Trains on short sequences first",
       .unsuited_for = {"embedding"}},
      algorithms::seq_length_warmup);
  add({"squared_relu", "Makes each activation the square of a ReLU"}, algorithms::squared_relu);
  add({.name = "squeeze_excite",
       .summary = "Adds a gate on the channels of each wide convolution",
       .unsuited_for = {"vit"}},
      algorithms::squeeze_excite);
  add({"stochastic_depth", "Drops residual branches at random"}, algorithms::stochastic_depth);
  add({"swa", "Ends the run from the mean of its later weights"}, algorithms::swa);
  add({.name = "test_time_augmentation",
       .summary = "Averages the outputs for mirrored and shifted views",
       .needs_images = true,
       .unsuited_for = {"segmentation"}},
      algorithms::test_time_augmentation);
  add({.name = "weight_standardization",
       .summary = "Gives each filter a mean of 0 and a variance of 1",
       .unsuited_for = {"vit"}},
      algorithms::weight_standardization);
  add({.name = "whitening",
       .summary = "Fits a whitening stem to the training images",
       .unsuited_for = {"vit"}},
      algorithms::whitening);
  add({"zeroed_projections", "Starts the last layer of each residual branch at zero"},
      algorithms::zeroed_projections);
}

void add_callbacks(Catalog<CallbackPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"speed_monitor", "Logs throughput and the clocks"}, callbacks::speed_monitor);
  add({"runtime_estimator", "Logs the time that is left"}, callbacks::runtime_estimator);
  add({"lr_monitor", "Logs each group's learning rate"}, callbacks::lr_monitor);
  add({"memory_monitor", "Logs the memory that tensors hold and reserve"},
      callbacks::memory_monitor);
  add({"optimizer_monitor", "Logs the norms of the gradients", {"grad_monitor"}},
      callbacks::optimizer_monitor);
  add({"nan_monitor", "Fails at once on a loss that is not finite, and says where that began"},
      callbacks::nan_monitor);
  add({"early_stopper", "Stops when a metric no longer improves"}, callbacks::early_stopper);
  add({"threshold_stopper", "Stops when a metric is good enough"}, callbacks::threshold_stopper);
  add({"export_for_inference", "Writes the trained model as ONNX"},
      callbacks::export_for_inference);
  catalog.add<callbacks::SampleAnswersOptions>(
      {"sample_answers", "Keeps a few held-out answers from before and after, for the report"},
      [](const callbacks::SampleAnswersOptions& options, const Context& context) {
        return callbacks::sample_answers(context.tokenizer, options);
      });
}

void add_loggers(Catalog<LoggerDestinationPtr>& loggers) {
  const auto add = adder_for(loggers);
  add({"progress_bar", "Progress, rate and time left, on standard error", {"tqdm"}}, progress_bar);
  add({"console", "Prints the latest values on one line"}, console_logger);
  add({"file", "A text log of values and messages"}, file_logger);
  loggers.add({"in_memory", "Keeps every record, for a program to read"},
              [](NoOptions) { return in_memory_logger(); });
  add({"tensorboard", "Writes event files for TensorBoard"}, tensorboard_logger);
  add({"mlflow", "Sends to an MLflow tracking server"}, mlflow_logger);
  add({"wandb", "Sends to Weights & Biases, with WANDB_API_KEY"}, wandb_logger);
  add({"comet", "Sends to Comet, with COMET_API_KEY", {"cometml", "comet_ml"}}, comet_logger);
}

void add_metrics(Catalog<MetricPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"accuracy",
       "Logged as Accuracy, or as Top5Accuracy and the like",
       {"Accuracy", "MulticlassAccuracy"}},
      metrics::accuracy);
  add({"cross_entropy", "Logged as CrossEntropy", {"CrossEntropy"}}, metrics::cross_entropy);
  add({"confusion_matrix",
       "Counts, with a row for each target and a column for each prediction",
       {"ConfusionMatrix"}},
      metrics::confusion_matrix);
  add({"f1", "Logged as F1Score: the mean over the classes", {"F1Score", "MulticlassF1Score"}},
      metrics::f1);
  add({"binary_f1",
       "Logged as BinaryF1Score: that of the second of two classes",
       {"BinaryF1Score"}},
      metrics::binary_f1);
  add({"matthews_correlation", "Logged as MatthewsCorrCoef", {"MatthewsCorrCoef"}},
      metrics::matthews_correlation);
  add({"balanced_accuracy",
       "Logged as BalancedAccuracy: the classes' mean recall",
       {"BalancedAccuracy"}},
      metrics::balanced_accuracy);
  add({"mean_iou", "Logged as MeanIoU", {"MeanIoU", "MIoU", "miou"}}, metrics::mean_iou);
  add({"dice", "Logged as Dice", {"Dice"}}, metrics::dice);
  add({"entity_f1", "Logged as EntityF1Score: of whole entities", {"EntityF1Score"}},
      metrics::entity_f1);
  add({"micro_f1", "Logged as MicroF1Score, for multi_label", {"MicroF1Score"}}, metrics::micro_f1);
  add({"macro_f1", "Logged as MacroF1Score, for multi_label", {"MacroF1Score"}}, metrics::macro_f1);
  add({"binary_cross_entropy", "Logged as BinaryCrossEntropy", {"BinaryCrossEntropy"}},
      metrics::binary_cross_entropy);
  add({"mean_absolute_error", "Logged as MeanAbsoluteError", {"MeanAbsoluteError"}},
      metrics::mean_absolute_error);
  add({"root_mean_squared_error", "Logged as RootMeanSquaredError", {"RootMeanSquaredError"}},
      metrics::root_mean_squared_error);
  add({"r2_score", "Logged as R2Score", {"R2Score"}}, metrics::r2_score);
  add({"mean_reciprocal_rank",
       "Logged as MeanReciprocalRank, for embeddings",
       {"MeanReciprocalRank"}},
      metrics::mean_reciprocal_rank);
  add({"masked_accuracy", "Logged as MaskedAccuracy", {"MaskedAccuracy"}},
      metrics::masked_accuracy);
  add({"language_cross_entropy", "Logged as LanguageCrossEntropy", {"LanguageCrossEntropy"}},
      metrics::language_cross_entropy);
  add({"language_perplexity", "Logged as LanguagePerplexity", {"LanguagePerplexity", "perplexity"}},
      metrics::language_perplexity);
}

void add_trace_handlers(Catalog<TraceHandlerPtr>& catalog) {
  const auto add = adder_for(catalog);
  add({"json", "Writes traces in Chrome's format"}, json_trace_handler);
  add({"table", "Prints where the time went"}, trace_table);
}

}  // namespace

Registry builtin_registry() {
  Registry registry;
  static_cast<tasks::Registry&>(registry) = tasks::builtin_registry();
  add_datasets(registry.datasets);
  add_text_datasets(registry.datasets);
  add_optimizers(registry.optimizers);
  add_schedulers(registry.schedulers);
  add_algorithms(registry.algorithms);
  add_callbacks(registry.callbacks);
  add_loggers(registry.loggers);
  add_metrics(registry.metrics);
  adder_for(registry.data_specs)({"normalize", "Makes the inputs (x - mean) / std, on the device"},
                                 normalize_on_device);
  add_trace_handlers(registry.trace_handlers);
  return registry;
}

}  // namespace stretto::recipes
