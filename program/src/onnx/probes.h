#pragma once

#include <map>
#include <string>
#include <vector>

#include "trace.h"

namespace stretto::onnx {

using DynamicAxes = std::vector<std::map<int, std::string>>;

/// Traces of one function at several values of its dynamic sizes, which differ only in their shapes
/// and attributes. C++ code reads sizes as plain integers, so only such a comparison shows where
/// each went. Sizes that the function itself refuses are left out.
std::vector<FunctionTrace> probe(const TracedFunction& function, const Tensors& examples,
                                 const DynamicAxes& axes);

}  // namespace stretto::onnx
