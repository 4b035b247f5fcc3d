#include <array>

#include "convolution.h"
#include "cudnn_descriptors.h"

namespace stretto::emulator::cudnn {

Operation checked_convolution(const Descriptor& operation) {
  // The attributes are numbered alpha, beta, the convolution, and then in an order of each
  // pass's.
  int first = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA;
  std::array tensors{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
  Convolution::Role result = Convolution::output;
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    first = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA;
    tensors = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};
    result = Convolution::input;
  } else if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
    first = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
    tensors = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY};
    result = Convolution::weight;
  }
  const Operand x(operation.part(tensors[0]));
  const Operand w(operation.part(tensors[1]));
  const Operand y(operation.part(tensors[2]));
  expect(x.strides[1] == 1 && w.strides[1] == 1 && y.strides[1] == 1,
         "a tensor is not channels-last, which costs a large workspace");
  const auto factor = [&](int name) -> double {
    return x.dtype == DType::float64 ? operation.one<double>(name, CUDNN_TYPE_DOUBLE)
                                     : operation.one<float>(name, CUDNN_TYPE_FLOAT);
  };
  const Descriptor& geometry = operation.part(first + 2);
  const Convolution convolution{
      result,
      geometry.pair(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      geometry.pair(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
      geometry.pair(CUDNN_ATTR_CONVOLUTION_DILATIONS),
      geometry.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                                           CUDNN_TYPE_CONVOLUTION_MODE) == CUDNN_CONVOLUTION,
      factor(first),
      factor(first + 1)};

  expect(geometry.integer(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2,
         "there must be two spatial dimensions");
  expect(x.id != w.id && w.id != y.id && x.id != y.id, "the tensors' ids must differ");
  expect(x.dtype == w.dtype && x.dtype == y.dtype, "the tensors must have one type");
  expect(dtype_of(geometry.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
                                                CUDNN_TYPE_DATA_TYPE)) ==
             promote(x.dtype, DType::float32),
         "the compute type must be float32, or float64 for float64");
  const int64_t groups = x.shape[1] / w.shape[1];
  expect(x.shape[0] == y.shape[0] && w.shape[0] == y.shape[1] && x.shape[1] % w.shape[1] == 0 &&
             w.shape[0] % groups == 0,
         "the batches or the channels do not fit");
  expect(groups > 1 || size_of(x.dtype) > 2 || (w.shape[0] % 8 == 0 && w.shape[1] % 8 == 0),
         "16-bit channels must be a multiple of 8");
  const Size2d after = geometry.pair(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  for (const auto& [dim, axis] : {std::pair(2, &Size2d::height), {3, &Size2d::width}}) {
    const int64_t room = x.shape[dim] + convolution.padding.*axis + after.*axis -
                         convolution.dilation.*axis * (w.shape[dim] - 1);
    expect(convolution.stride.*axis > 0 && y.shape[dim] == ceil_div(room, convolution.stride.*axis),
           "the output has the wrong size");
  }
  return {{x, w, y}, [convolution](const std::vector<Tensor>& views, bool rounds_to_tf32) {
            Convolution rounding = convolution;
            rounding.rounds_to_tf32 = rounds_to_tf32;
            rounding.compute({views[0], views[1], views[2]});
          }};
}

}  // namespace stretto::emulator::cudnn
