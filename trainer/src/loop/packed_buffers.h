#pragma once

#include <memory>
#include <vector>

#include "stretto/nn/module.h"

namespace stretto {

/// Moves a model's buffers, such as batch norms' statistics, into one block, so that one launch can
/// copy or send them all.
class PackedBuffers {
 public:
  /// Bytes; undefined if there are no buffers.
  const Tensor& block_of(const nn::Module& model, Device device);
  /// After writing to that. Of a buffer whose memory the host program shares, it holds a copy.
  void write_back() const;

 private:
  void pack(Device device);

  std::vector<std::shared_ptr<Storage>> storages_;  // In the model's order, which ranks share.
  Tensor block_;
  std::vector<std::pair<Tensor, Tensor>> left_in_place_;  // Each with its copy second.
};

}  // namespace stretto
