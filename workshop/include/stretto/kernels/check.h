#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stretto/kernels/op_case.h"

#pragma GCC visibility push(default)

// What `stretto bench ops` checks before it times anything, for tests of your own.
namespace stretto::kernels {

struct CheckOptions {
  Device device{};
  DType dtype = DType::float32;
  /// For the norm of a result's error over that of the reference. By default 1e-5 in float32 and
  /// four roundings in 16 bits, or three times the error of Stretto's own kernel where that is
  /// more.
  std::optional<double> tolerance{};
  /// Only what has this in its subject, and the kernels that such a case launches.
  std::string filter{};
};

struct Verdict {
  std::string subject{};  ///< Such as "my_gelu for unary", or the name of a case.
  int64_t cases = 0;      ///< Those that launched it. With none, that is a fault.
  double largest_error = 0;
  std::vector<std::string> faults{};  ///< Each names a case and its worst element.

  bool passed() const { return faults.empty(); }
};

/// Checks an operation's gradients against central differences, in float64 on the CPU. Then checks
/// its values and gradients in the type and on the device against those, with the inputs in three
/// layouts. It judges the operation, so a custom implementation of one of Stretto's kernels is left
/// out.
Verdict check(const OpCase& op, const CheckOptions& options = {});

/// Checks what plug-ins have added: each of their cases as above, and each of their implementations
/// of Stretto's kernels for the device, alone, against the float64 reference on every case that
/// launches it.
std::vector<Verdict> check_plugins(const CheckOptions& options = {});

/// A line, and one more for each of the first few faults.
std::string to_string(const Verdict& verdict);

}  // namespace stretto::kernels

#pragma GCC visibility pop
