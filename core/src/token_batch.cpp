#include "core/token_batch.h"

#include <algorithm>

#include "core/memory/host_copy.h"
#include "core/memory/storage.h"
#include "core/memory/views.h"

namespace stretto {

Tensor with_mirror(const Tensor& sent, const Tensor& host) {
  if (sent.device().is_cpu()) return sent;
  const Tensor mirror(allocate_host(sent.storage()->bytes()), sent.dtype(), sent.shape(),
                      sent.strides(), sent.offset());
  host_copy(host, mirror);
  sent.storage()->set_mirror(mirror.storage());
  return sent;
}

Tensor read_on_host(const Tensor& x) {
  if (std::shared_ptr<Storage> mirror = x.storage()->mirror())
    return {std::move(mirror), x.dtype(), x.shape(), x.strides(), x.offset()};
  return fetch_to_host(x);
}

bool has_token_inputs(const Batch& batch) {
  return batch.inputs.defined() && batch.inputs.dim() == 2 && !is_floating(batch.inputs.dtype());
}

bool has_token_targets(const Batch& batch) {
  return has_token_inputs(batch) && batch.targets.defined() &&
         !is_floating(batch.targets.dtype()) && batch.targets.shape() == batch.inputs.shape();
}

int64_t count_real_tokens(const Batch& batch) {
  const auto mask = batch.extras.find(attention_mask_key);
  if (mask == batch.extras.end() || !mask->second.defined())
    return has_token_targets(batch) ? batch.inputs.numel() : 0;
  const std::vector<int64_t> flags = read_on_host(mask->second).to_vector<int64_t>();
  return std::ssize(flags) - std::ranges::count(flags, 0);
}

Batch cut_to_longest(const Batch& batch) {
  if (!has_token_inputs(batch) || !batch.extras.contains(attention_mask_key)) return batch;
  int64_t longest = 1;
  for (const char* key : {attention_mask_key, pair_mask_key}) {
    const auto mask = batch.extras.find(key);
    if (mask == batch.extras.end() || !mask->second.defined()) continue;
    const std::vector<int64_t> flags = read_on_host(mask->second).to_vector<int64_t>();
    for (int64_t i = 0; i < std::ssize(flags); ++i) {
      if (flags[i] != 0) longest = std::max(longest, i % batch.inputs.size(1) + 1);
    }
  }
  return batch.map([&](const Tensor& x) {
    return x.shape() == batch.inputs.shape() ? views::narrow(x, 1, 0, longest) : x;
  });
}

ScoredTokens::ScoredTokens(const Tensor& targets) {
  const std::vector<int64_t> all = read_on_host(targets).to_vector<int64_t>();
  for (int64_t place = 0; place < std::ssize(all); ++place) {
    if (all[place] == unscored_label) continue;
    places.push_back(place);
    labels.push_back(all[place]);
  }
}

}  // namespace stretto
