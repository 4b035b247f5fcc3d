#include "stretto/algorithms/seq_length_warmup.h"

#include <algorithm>

#include "run_clock.h"
#include "run_origin.h"
#include "token_cutting.h"

namespace stretto::algorithms {
namespace {

/// For each row, the first `length` columns, with its last real token's in the last place.
Tensor columns_keeping_ends(const Batch& batch, int64_t length) {
  require<UsageError>(batch.extras.contains(attention_mask_key),
                      "seq_length_warmup: preserve_end_of_sequence needs the batch's {}",
                      attention_mask_key);
  const Tensor last = sum(read_on_host(batch.extras.at(attention_mask_key)) != 0, 1, true) - 1;
  const Tensor columns = arange(length, {.dtype = DType::int64});
  return where(columns == length - 1, maximum(last, length - 1), columns);
}

class SeqLengthWarmup : public Algorithm {
 public:
  explicit SeqLengthWarmup(const SeqLengthWarmupOptions& options)
      : options_(checked("seq_length_warmup", options)) {
    require<UsageError>(options.min_seq_length <= options.max_seq_length.value_or(INT64_MAX),
                        "seq_length_warmup: min_seq_length ({}) is more than max_seq_length ({})",
                        options.min_seq_length, options.max_seq_length.value_or(0));
  }

  bool uses(Event event) const override { return event == Event::after_dataloader; }
  std::vector<Option> describe() override { return options_.describe(); }
  void persist(const StateArchive& archive) override {
    if (origin_.persist(archive)) options_.max_seq_length = options_.max_seq_length.value_or(1024);
  }

  void apply(Event /*event*/, State& state, Logger& logger) override {
    const int64_t longest = options_.max_seq_length.value_or(
        has_token_inputs(state.batch) ? state.batch.inputs.size(1) : options_.min_seq_length);
    const int64_t length = std::min(
        options_.min_seq_length + options_.step_size * steps_taken(state, longest), longest);
    state.batch = set_batch_sequence_length(state.batch, length,
                                            {options_.truncate, options_.preserve_end_of_sequence});
    logger.log_metrics({{"seq_length_warmup/curr_seq_len", static_cast<double>(length)},
                        {"seq_length_warmup/curr_bs", static_cast<double>(state.batch.size())}});
  }

 private:
  /// Composer's rule, where it has one: a step after each whole number of batches.
  int64_t steps_taken(const State& state, int64_t longest) const {
    const int64_t steps =
        std::max<int64_t>(longest - options_.min_seq_length, 0) / options_.step_size;
    const int64_t batches = batches_in_run(state);
    const auto warming = static_cast<int64_t>(static_cast<double>(batches) * options_.duration);
    if (steps > 0 && warming >= steps) return state.timestamp.batch / (warming / steps);
    if (state.progress() >= options_.duration) return steps + 1;
    return static_cast<int64_t>(state.progress() / options_.duration * static_cast<double>(steps));
  }

  SeqLengthWarmupOptions options_;
  RunOrigin origin_;
};

}  // namespace

Batch set_batch_sequence_length(const Batch& batch, int64_t length,
                                const SequenceCutOptions& options) {
  require<UsageError>(has_token_inputs(batch),
                      "seq_length_warmup: the inputs must be integer token ids [B, T]");
  require<UsageError>(length > 0, "seq_length_warmup: the length must be positive, not {}", length);
  if (length >= batch.inputs.size(1)) return batch;
  if (!options.truncate) return recut("seq_length_warmup", batch, length);
  if (!options.preserve_end_of_sequence)
    return with_tokens_cut(batch, [&](const Tensor& x) { return slice(x, 1, 0, length); });
  const Tensor columns = columns_keeping_ends(batch, length);
  return with_tokens_cut(batch, [&](const Tensor& x) { return gather(x, 1, columns); });
}

std::vector<Option> SeqLengthWarmupOptions::describe() {
  const OptionRules length{.range = Range::between(1, 1 << 20)};
  return {{"duration",
           duration,
           "The share of the run in which rows grow",
           {.range = Range::between(0, 1)}},
          {"min_seq_length", min_seq_length, "The first length", length},
          {"max_seq_length",
           max_seq_length,
           "The last, at which longer rows stay cut; by default that of the data",
           {.range = length.range, .aliases = {"max_seq_len"}}},
          {"step_size", step_size, "Tokens by which it grows at a time", length},
          {"truncate", truncate, "Drop the rest of each row; or else cut it into more rows"},
          {"preserve_end_of_sequence", preserve_end_of_sequence,
           "End a truncated row with its last token"}};
}

AlgorithmPtr seq_length_warmup(const SeqLengthWarmupOptions& options) {
  return std::make_shared<SeqLengthWarmup>(options);
}

}  // namespace stretto::algorithms
