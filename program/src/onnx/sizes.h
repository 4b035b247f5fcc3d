#pragma once

#include <map>
#include <optional>

#include "onnx/graph.h"

namespace stretto::onnx {

/// A number in each of the probes.
using Series = std::vector<int64_t>;

bool is_fixed(const Series& series);

/// Works out how a graph can compute a number from the sizes of the values that it has so far.
class Sizes {
 public:
  explicit Sizes(Graph& graph) : graph_(graph) {}

  /// Tells it of a dimension of `value`.
  void note(const Series& series, const Name& value, int dim);
  /// An int64 [1]. It finds a linear function of a product of up to three sizes, and a quotient.
  std::optional<Name> compute(const Series& series);

 private:
  /// `factors` are those of the product so far, which is `product`.
  std::optional<Name> from_products(const Series& series, size_t count, Names& factors,
                                    const Series& product, size_t first);
  std::optional<Name> as_quotient(const Series& series, const Series& size, const Name& name);
  Name combined(const char* type, const Name& x, int64_t number, int64_t neutral);

  Graph& graph_;
  std::vector<std::pair<Series, Name>> known_;
};

}  // namespace stretto::onnx
