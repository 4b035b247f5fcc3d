#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "onnx/call.h"

namespace stretto::onnx {

/// Adds the nodes for a call, and returns its results. It may leave out the last ones, if no public
/// function gives them.
using Form = std::function<Names(const Call&)>;
using Forms = std::map<std::string_view, Form>;

// By the names of the operations.
Forms elementwise_forms();
Forms array_forms();
Forms layer_forms();

/// Null if it has none.
const Form* form_of(std::string_view operation);

/// Runtimes have next to no arithmetic on booleans and bytes.
inline DType arithmetic_type(DType dtype) { return size_of(dtype) == 1 ? DType::int32 : dtype; }

/// Runs `make(type)` in the `arithmetic_type` of the call's result, and converts what it gives.
template <class Make>
Names computed_for(const Call& call, const Make& make) {
  const DType type = arithmetic_type(call.output_type());
  return {call.graph().cast(make(type), type, call.output_type())};
}

}  // namespace stretto::onnx
