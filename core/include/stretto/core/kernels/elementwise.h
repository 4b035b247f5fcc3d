#pragma once

#include <cstdint>
#include <vector>

#include "stretto/core/tensor.h"

#pragma GCC visibility push(default)

// Operands have the shape of the output; broadcasting shows as a stride of 0. The output may be the
// very same view as an operand, but does not overlap one otherwise.
namespace stretto::kernels {

struct Fill {
  static constexpr const char* name = "fill";
  double value = 0;
  Tensor output{};
};

/// Converts between any two element types.
struct Copy {
  static constexpr const char* name = "copy";
  Tensor input{};
  Tensor output{};
};

/// Copies that do not overlap, in any order. A GPU makes many small ones in one launch.
struct CopyMany {
  static constexpr const char* name = "copy_many";
  std::vector<Copy> copies{};
};

/// One for each unary row of functions.def.
enum class UnaryOp : uint8_t {
#define STRETTO_UNARY(name, ...) name,
#include "stretto/core/kernels/functions.def"
};

struct Unary {
  static constexpr const char* name = "unary";
  UnaryOp op{};
  Tensor input{};
  Tensor output{};
};

/// One for each binary row of functions.def.
enum class BinaryOp : uint8_t {
#define STRETTO_BINARY(name, ...) name,
#include "stretto/core/kernels/functions.def"
};

/// Operands have the output's type, but a 16-bit output may have a float32 scalar for one.
struct Binary {
  static constexpr const char* name = "binary";
  BinaryOp op{};
  Tensor left{};
  Tensor right{};
  Tensor output{};
};

enum class CompareOp : uint8_t { equal, not_equal, less, less_equal };

/// Operands have one type, and the output is boolean.
struct Compare {
  static constexpr const char* name = "compare";
  CompareOp op{};
  Tensor left{};
  Tensor right{};
  Tensor output{};
};

struct Where {
  static constexpr const char* name = "where";
  Tensor condition{};
  Tensor if_true{};
  Tensor if_false{};
  Tensor output{};
};

}  // namespace stretto::kernels

#pragma GCC visibility pop
