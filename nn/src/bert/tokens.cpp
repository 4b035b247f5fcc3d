#include "bert/tokens.h"

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "core/token_batch.h"
#include "row_buckets.h"
#include "stretto/autograd/ops.h"
#include "stretto/runtime/launch.h"

namespace stretto::nn {
namespace {

// The extras of a bucketed batch.
constexpr const char* row_ids_key = "bert.row_ids";
constexpr const char* row_types_key = "bert.row_types";
constexpr const char* row_positions_key = "bert.row_positions";
constexpr const char* starts_key = "bert.starts";
constexpr const char* wanted_rows_key = "bert.wanted_rows";

/// One of a batch's extras; all `usual` if it has none.
Tensor extra_or(const Batch& batch, const char* key, int64_t usual) {
  Tensor extra = extra_of(batch, key);
  if (!extra.defined())
    return full(batch.inputs.shape(), static_cast<double>(usual),
                {DType::int64, is_tracing() ? batch.inputs.device() : Device::cpu()});
  require(extra.shape() == batch.inputs.shape(), "bert: the token ids have shape {}, and the {} {}",
          batch.inputs.shape(), key, extra.shape());
  return extra;
}

}  // namespace

Tensor bucketed_rows(const Batch& batch) { return extra_of(batch, wanted_rows_key); }

BertTokens::BertTokens(const Batch& batch, const BertOptions& options) {
  require(has_token_inputs(batch), "bert: the inputs must be integer token ids [B, T]{}",
          batch.inputs.defined()
              ? fmt::format(", not {} of shape {}", batch.inputs.dtype(), batch.inputs.shape())
              : "");
  width = batch.inputs.size(1);
  if (bucketed_rows(batch).defined()) {
    ids = extra_of(batch, row_ids_key);
    types = extra_of(batch, row_types_key);
    positions = extra_of(batch, row_positions_key);
    starts = extra_of(batch, starts_key);
    lengths.assign(batch.size(), width);
    return;
  }
  require(
      !is_capturing(),
      "bert: its work depends on each batch's padding; capture it on the model's bucketed() batch");
  const Tensor all_types = extra_or(batch, token_type_ids_key, 0);
  const Tensor mask = extra_or(batch, attention_mask_key, 1);
  is_tracing() ? move_padding_last(batch.inputs, all_types, mask, options)
               : drop_padding(batch.inputs, all_types, mask, options);
}

void BertTokens::drop_padding(const Tensor& batch_ids, const Tensor& batch_types,
                              const Tensor& batch_mask, const BertOptions& options) {
  const std::vector<int64_t> all_ids = read_on_host(batch_ids).to_vector<int64_t>();
  const std::vector<int64_t> all_types = read_on_host(batch_types).to_vector<int64_t>();
  const std::vector<int64_t> mask = read_on_host(batch_mask).to_vector<int64_t>();
  std::vector<int64_t> real_ids;
  std::vector<int64_t> real_types;
  std::vector<int64_t> columns;
  std::vector<int64_t> rows(mask.size(), -1);
  lengths.resize(batch_ids.size(0));
  for (int64_t place = 0; place < std::ssize(mask); ++place) {
    if (mask[place] == 0) continue;
    require(all_ids[place] >= 0 && all_ids[place] < options.vocab_size,
            "bert: the token id {} is outside the vocab_size of {}", all_ids[place],
            options.vocab_size);
    require(all_types[place] >= 0 && all_types[place] < options.type_vocab_size,
            "bert: the token type {} is outside the type_vocab_size of {}", all_types[place],
            options.type_vocab_size);
    rows[place] = std::ssize(real_ids);
    real_ids.push_back(all_ids[place]);
    real_types.push_back(all_types[place]);
    // RoBERTa counts only the real tokens.
    columns.push_back(options.first_position() > 0
                          ? options.first_position() + lengths[place / width]
                          : place % width);
    ++lengths[place / width];
  }
  ids = tensor(real_ids);
  types = tensor(real_types);
  positions = tensor(columns);
  row_at = tensor(rows, batch_ids.shape());
}

/// A trace cannot read the mask, and so keeps a row for the padding too.
void BertTokens::move_padding_last(const Tensor& batch_ids, const Tensor& batch_types,
                                   const Tensor& mask, const BertOptions& options) {
  const Tensor is_real = mask != 0;
  const Tensor order = argsort(to(logical_not(is_real), DType::int64), 1);
  const auto in_order = [&](const Tensor& x) {
    return stretto::flatten(gather(where(is_real, x, 0), 1, order));
  };
  ids = in_order(batch_ids);
  types = in_order(batch_types);
  const int64_t first = options.first_position();
  positions = first > 0 ? in_order(cumsum(to(is_real, DType::int64), 1) + (first - 1))
                        : stretto::flatten(order);
  padded_lengths = sum(is_real, 1);
  const Tensor first_rows = unsqueeze(arange(mask.size(0), {.device = mask.device()}) * width, 1);
  row_at = where(is_real, first_rows + argsort(order, 1), -1);
}

PackedSequences BertTokens::sequences(Device device) const {
  if (starts.defined()) return {starts, ids.numel(), width};
  return padded_lengths.defined() ? PackedSequences(to(padded_lengths, device), width)
                                  : PackedSequences(lengths, device);
}

std::vector<int64_t> BertTokens::rows_of(const std::vector<int64_t>& places) const {
  const std::vector<int64_t> all = row_at.to_vector<int64_t>();
  std::vector<int64_t> rows;
  rows.reserve(places.size());
  for (const int64_t place : places) {
    require(place >= 0 && place < std::ssize(all),
            "bert: the place {} is outside token ids of shape {}", place, row_at.shape());
    require(rows.emplace_back(all[place]) >= 0,
            "bert: an output is wanted for token {} of row {}, which the {} marks as padding",
            place % width, place / width, attention_mask_key);
  }
  return rows;
}

Batch BertTokens::bucketed(const Batch& batch, const std::vector<int64_t>& places, bool has_filler,
                           Device device) const {
  const int64_t longest =
      std::max(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(width))), smallest_bucket);
  const bool is_full = ids.numel() == batch.size() * longest;
  const int64_t fillers = is_full ? 0 : fillers_for(batch.size());
  const int64_t rows = is_full ? ids.numel() : row_bucket(ids.numel() + fillers);
  const auto filled = [&](const Tensor& x, int64_t size) {
    return to(pad(x, {0, size - x.size(-1)}), device);
  };
  const auto wanted = static_cast<int64_t>(places.size());
  Batch result{.inputs = filled(read_on_host(batch.inputs), longest),
               .targets = batch.targets,
               .extras = {{row_ids_key, filled(ids, rows)},
                          {row_types_key, filled(types, rows)},
                          {row_positions_key, filled(positions, rows)},
                          {wanted_rows_key,
                           filled(tensor(rows_of(places)),
                                  has_filler ? round_up(std::max<int64_t>(wanted, 1), rows / 16)
                                             : wanted)}}};
  for (const auto& [key, extra] : batch.extras) {
    if (key != attention_mask_key && key != token_type_ids_key) result.extras.emplace(key, extra);
  }
  if (is_full) return result;
  result.extras[starts_key] =
      to(tensor(starts_with_fillers(lengths, fillers, rows, longest)), device);
  return result;
}

}  // namespace stretto::nn
