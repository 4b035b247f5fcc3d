#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stretto/autograd/subscripts.h"

namespace stretto {

/// The part of a tensor that some indices name.
class Subscript {
 public:
  /// It applies those that give views, and keeps the tensors for later.
  Subscript(std::string_view op, const Tensor& x, const TensorIndices& indices);

  Tensor read() const;
  /// In place and unrecorded. `value` has the tensor's type and device.
  void write(const Tensor& value, bool accumulate) const;

 private:
  /// A tensor of integers for one dimension of the view, or a mask for several.
  struct Picker {
    int dim;
    Tensor tensor;

    bool is_mask() const { return tensor.dtype() == DType::boolean; }
    int span() const { return is_mask() ? tensor.dim() : 1; }
  };

  /// The view with the picked dimensions together at `place`, and what is picked from them.
  struct Picks {
    Tensor gathered;
    Shape merged;  ///< With those dimensions as one.
    int place = 0;
    Tensor index;  ///< Into that one.
    Shape result;
  };

  void add_picker(int dim, const Tensor& tensor);
  Picks picks() const;
  Tensor fitted(const Tensor& value, const Shape& shape) const;

  std::string_view op_;
  Tensor view_;
  std::vector<Picker> pickers_;
};

/// As in Python, with "tensor" for each tensor.
std::string to_string(const TensorIndices& indices);

}  // namespace stretto
