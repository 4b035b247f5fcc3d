#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/batch.h"

// A batch of text has token ids [B, T] as its inputs. How much work it is depends on its values, so
// the host must read them, and a loader leaves a mirror that spares it the wait for a GPU.
namespace stretto {

inline constexpr const char* attention_mask_key = "attention_mask";
inline constexpr const char* token_type_ids_key = "token_type_ids";
inline constexpr int64_t unscored_label = -100;

/// Notes that `sent`, which is all of its storage, is a copy of `host`. Returns it.
Tensor with_mirror(const Tensor& sent, const Tensor& host);
/// `x` on the host, which must not be written to. It waits for the device only without a mirror.
Tensor read_on_host(const Tensor& x);

bool has_token_inputs(const Batch& batch);
/// Whether each token has a label of its own.
bool has_token_targets(const Batch& batch);
/// Those that its attention mask does not mark as padding; 0 without one.
int64_t count_real_tokens(const Batch& batch);

/// The tokens whose labels count.
struct ScoredTokens {
  explicit ScoredTokens(const Tensor& targets);

  std::vector<int64_t> places;  ///< In row-major order.
  std::vector<int64_t> labels;
};

}  // namespace stretto
