#include "decoders/tokens.h"

#include "core/check.h"
#include "core/token_batch.h"
#include "row_buckets.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::nn {
namespace {

// The extras of a bucketed batch.
constexpr const char* bucket_ids = "decoder.ids";
constexpr const char* bucket_positions = "decoder.positions";
constexpr const char* bucket_starts = "decoder.starts";
constexpr const char* bucket_wanted = "decoder.wanted_rows";
constexpr const char* bucket_places = "decoder.places";
constexpr const char* bucket_labels = "decoder.labels";

int64_t longest_in_bucket(const Batch& batch) {
  return std::max(batch.inputs.size(1), smallest_bucket);
}

/// Empty for an undefined tensor.
std::vector<int64_t> of_each_token(const Batch& batch, const Tensor& x, const char* name) {
  if (!x.defined()) return {};
  require(x.shape() == batch.inputs.shape(), "a decoder's token ids have shape {}, and its {} {}",
          batch.inputs.shape(), name, x.shape());
  return read_on_host(x).to_vector<int64_t>();
}

}  // namespace

bool is_ragged(const Batch& batch) {
  // A trace cannot read the mask, and so hides the padding in place of dropping it.
  return extra_of(batch, position_ids_key).defined() || batch.extras.contains(bucket_ids) ||
         (extra_of(batch, attention_mask_key).defined() && !is_tracing());
}

DecoderTokens::DecoderTokens(const Batch& batch) {
  require(has_token_inputs(batch), "a decoder needs integer token ids [B, T]");
  const int64_t width = batch.inputs.size(1);
  const auto all_ids = of_each_token(batch, batch.inputs, "inputs");
  const auto targets = of_each_token(batch, batch.targets, "targets");
  const auto mask = of_each_token(batch, extra_of(batch, attention_mask_key), attention_mask_key);
  const auto given = of_each_token(batch, extra_of(batch, position_ids_key), position_ids_key);
  int64_t last_row = -1;
  for (int64_t place = 0; place < std::ssize(all_ids); ++place) {
    const bool is_scored = !targets.empty() && targets[place] != unscored_label;
    if (!mask.empty() && mask[place] == 0) {
      require(!is_scored, "token {} of row {} has a target, but the {} marks it as padding",
              place % width, place / width, attention_mask_key);
      continue;
    }
    const bool starts_row = std::exchange(last_row, place / width) != place / width;
    if (starts_row || (!given.empty() && given[place] <= positions.back())) lengths.push_back(0);
    ++lengths.back();
    if (is_scored || targets.empty()) {
      wanted_rows.push_back(std::ssize(ids));
      places.push_back(place);
    }
    if (is_scored) labels.push_back(targets[place]);
    ids.push_back(all_ids[place]);
    positions.push_back(given.empty() ? place % width : given[place]);
  }
  require(!ids.empty(), "a decoder's batch has no token that is not padding");
}

Batch DecoderTokens::bucketed(const Batch& batch) const {
  const int64_t count = std::ssize(lengths);
  const int64_t fillers =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count + fillers_for(count) + 1))) -
      count;
  const int64_t rows = row_bucket(std::ssize(ids) + fillers);
  const int64_t wanted = round_up(std::max<int64_t>(std::ssize(wanted_rows), 1), rows / 4);
  const auto filled = [&](std::vector<int64_t> values, int64_t size, int64_t filler) {
    values.resize(size, filler);
    return to(tensor(values), batch.inputs.device());
  };
  Batch result = batch;
  result.extras[bucket_ids] = filled(ids, rows, 0);
  result.extras[bucket_positions] = filled(positions, rows, 0);
  result.extras[bucket_starts] =
      filled(starts_with_fillers(lengths, fillers, rows, longest_in_bucket(batch)),
             count + fillers + 1, 0);
  result.extras[bucket_wanted] = filled(wanted_rows, wanted, 0);
  result.extras[bucket_places] = filled(places, wanted, batch.inputs.numel());
  result.extras[bucket_labels] = filled(labels, wanted, unscored_label);
  return result;
}

DecoderRows DecoderRows::of(const Batch& batch) {
  if (const Tensor ids = extra_of(batch, bucket_ids); ids.defined()) {
    const std::map<std::string, Tensor>& extras = batch.extras;
    return {ids.unsqueeze(0),
            extras.at(bucket_positions).unsqueeze(0),
            {extras.at(bucket_starts), ids.numel(), longest_in_bucket(batch)},
            0,
            extras.at(bucket_wanted),
            extras.at(bucket_places),
            extras.at(bucket_labels)};
  }
  require(!is_capturing(),
          "a decoder's work depends on each batch's padding; capture it on the model's bucketed() "
          "batch");
  const DecoderTokens tokens(batch);
  const Device device = batch.inputs.device();
  const auto sent = [&](const std::vector<int64_t>& values) { return to(tensor(values), device); };
  return {sent(tokens.ids).unsqueeze(0),
          sent(tokens.positions).unsqueeze(0),
          {tokens.lengths, device},
          std::ranges::max(tokens.positions) + 1,
          sent(tokens.wanted_rows),
          sent(tokens.places),
          sent(tokens.labels)};
}

}  // namespace stretto::nn
