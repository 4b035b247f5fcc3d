#pragma once

#include <vector>

#include "flat_layout.h"
#include "stretto/runtime/factories.h"

namespace stretto::optim {

/// The gradients of all parameters, laid end to end.
///
/// At ZeRO's stage 2 there is usually no such whole. A parameter then has a gradient of its own
/// only until that has been averaged, and each rank keeps its shard of the averages.
class FlatGradients {
 public:
  FlatGradients(const FlatLayout& layout, const TensorOptions& options,
                const DistributionOptions& distribution);

  bool has(size_t parameter) const;
  /// Once the parameters' own have been cleared.
  void clear();

  /// Zero where there is none. At stage 2 the ranks first exchange their shards, and keep all until
  /// `clear`.
  const Tensor& whole();
  /// The whole if there is one, else the shard. Places without a gradient may hold an earlier one.
  const Tensor& held();
  bool is_whole() const { return whole_.defined(); }
  /// This rank's part of that.
  Tensor shard();
  void clear_stale() const;

 private:
  friend class GradientAveraging;

  void place_in_whole() const;

  const FlatLayout& layout_;
  TensorOptions options_;
  DistributionOptions distribution_;
  FlatSpan own_;
  Tensor whole_;
  Tensor shard_;                 // At stage 2,
  std::vector<bool> in_shards_;  // with the parameters that have been averaged into it.
};

}  // namespace stretto::optim
