#pragma once

#include <memory>
#include <vector>

#include "stretto/core/communicator.h"

// Collectives on many vectors at once. A large one is sent from where it lies, and the small ones
// are packed together. They run in the middle of other operations, so they use none themselves.
namespace stretto::distributed {

/// Vectors of one type and device that go in one collective.
class Bundle {
 public:
  /// `sizes` has the elements of each of `vectors` that belong to one rank.
  static std::vector<Bundle> of(const Tensors& vectors, const std::vector<int64_t>& sizes);

  Bundle() = default;
  Bundle(Bundle&&) = default;
  Bundle& operator=(Bundle&&) = default;
  ~Bundle();

  /// The parts of `vectors` for `ranks` ranks, with all of one rank's together.
  Tensor pack(const Tensors& vectors, int ranks) const;
  /// The inverse, for the `result`.
  void unpack(Tensors& vectors, int ranks) const;
  int64_t size() const { return size_; }

  void advance() const;
  void wait();

  Tensor result;
  std::unique_ptr<PendingCollective> pending;

 private:
  struct Member {
    size_t index;
    int64_t offset;
    int64_t size;
  };

  std::vector<Member> members_;
  int64_t size_ = 0;
};

/// An all-gather of each of some vectors.
class GatherMany {
 public:
  GatherMany(const Tensors& shards, Communicator& ranks);

  void advance() const;
  Tensors wait();

 private:
  std::vector<Bundle> bundles_;
  size_t count_;
  int ranks_;
};

/// A reduce-scatter of each of some vectors, and then their sum over the replicas.
class ScatterMany {
 public:
  ScatterMany(const Tensors& wholes, Communicator& ranks);

  void advance() const;
  /// Waits for the first part, and starts the second.
  void sum_over(Communicator& replicas);
  Tensors wait();

 private:
  std::vector<Bundle> bundles_;
  size_t count_;
};

}  // namespace stretto::distributed
