#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/batch.h"

// A batch of text has token ids [B, T] as its inputs. How much work it is depends on its values, so
// the host must read them, and a loader leaves a mirror that spares it the wait for a GPU.
namespace stretto {

inline constexpr const char* attention_mask_key = "attention_mask";
inline constexpr const char* token_type_ids_key = "token_type_ids";
inline constexpr const char* position_ids_key = "position_ids";
/// In a row that holds a preference pair, it is 1 for the tokens of the better conversation.
inline constexpr const char* is_chosen_key = "is_chosen";
/// The output of a model that gives the mean loss of its scored tokens, and no logits.
inline constexpr const char* cross_entropy_key = "cross_entropy";
/// The second text of each pair, which is embedded by itself.
inline constexpr const char* pair_ids_key = "pair_ids";
inline constexpr const char* pair_mask_key = "pair_attention_mask";
inline constexpr int64_t unscored_label = -100;

/// Notes that `sent`, which is all of its storage, is a copy of `host`. Returns it.
Tensor with_mirror(const Tensor& sent, const Tensor& host);
/// `x` on the host, which must not be written to. It waits for the device only without a mirror.
Tensor read_on_host(const Tensor& x);

bool has_token_inputs(const Batch& batch);
/// Whether each token has a label of its own.
bool has_token_targets(const Batch& batch);
/// Those that its attention mask does not mark as padding. Without one, it is all of a batch
/// with token targets, and else 0.
int64_t count_real_tokens(const Batch& batch);

/// Without the columns at its end that are padding in every row.
Batch cut_to_longest(const Batch& batch);

/// The tokens whose labels count.
struct ScoredTokens {
  explicit ScoredTokens(const Tensor& targets);

  std::vector<int64_t> places;  ///< In row-major order.
  std::vector<int64_t> labels;
};

}  // namespace stretto
