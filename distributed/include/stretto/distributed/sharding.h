#pragma once

#include <memory>

#include "stretto/core/communicator.h"
#include "stretto/core/options.h"
#include "stretto/nn/module.h"

#pragma GCC visibility push(default)

// ZeRO's stage 3. A sharded parameter keeps its shape, and any code may use it: its block is
// gathered when its elements are needed. The other ranks send their rows while they wait in any
// collective of the communicator that `shard` returns. All ranks must change a parameter together.
namespace stretto::distributed {

/// Builds a model that no rank could hold. Each parameter that the thread adds to a module within
/// the scope is sharded at once. Every rank must build the same model.
///
/// `replicas` is the number of copies of the model that the ranks hold between them; "auto" is one
/// for each host.
class ShardedInit {
 public:
  explicit ShardedInit(const CommunicatorPtr& ranks, CountOrAuto replicas = 1);
  ShardedInit(const ShardedInit&) = delete;
  ShardedInit& operator=(const ShardedInit&) = delete;
  ~ShardedInit() = default;

 private:
  std::shared_ptr<void> scope_;
};

/// Shards the parameters that are still whole, with the first rank's values, and groups all by the
/// model's blocks. Returns the communicator to use in place of `ranks` from then on. A trainer does
/// this itself.
CommunicatorPtr shard(const nn::Module& model, const CommunicatorPtr& ranks,
                      CountOrAuto replicas = 1);

bool is_sharded(const Tensor& parameter);

/// This rank's part of a parameter; all of one that is not sharded.
struct OwnRows {
  Tensor values;    ///< For reading.
  Tensor gradient;  ///< Undefined if there is none.
};

OwnRows own_rows(const Tensor& parameter);
/// The sum of `x` over the ranks that have different rows of `parameter`. All must call it.
Tensor sum_over_rows(const Tensor& parameter, const Tensor& x);

}  // namespace stretto::distributed

#pragma GCC visibility pop
