#pragma once

#include <memory>
#include <vector>

#include "stretto/nn/module.h"

namespace stretto {

/// Moves a model's buffers, such as batch norms' statistics, into one block, so that one launch can
/// copy or send them all.
class PackedBuffers {
 public:
  /// The block, as bytes; undefined if the model has no buffers.
  const Tensor& block_of(const nn::Module& model, Device device);
  /// Call this after writing to the block. It holds only a copy of any buffer whose memory the host
  /// program shares.
  void write_back() const;

 private:
  void pack(Device device);

  std::vector<std::shared_ptr<Storage>> storages_;  // In the model's order, which ranks share.
  Tensor block_;
  std::vector<std::pair<Tensor, Tensor>> left_in_place_;  // Each with its copy second.
};

}  // namespace stretto
