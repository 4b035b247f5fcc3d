#include "cudnn/convolution_graph.h"

#include "core/rounding.h"

namespace stretto::cuda::cudnn {
namespace {

enum TensorId : uint8_t { input_id = 1, weight_id, output_id };

/// Each pass has names of its own for the same attributes.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t alpha, beta, convolution, input, weight, output;
};

constexpr std::array<PassNames, 3> pass_names{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
}};

std::array<int64_t, 2> both(Size2d size) { return {size.height, size.width}; }

Descriptor describe_images(TensorId id, const Shape& shape, DType dtype) {
  return describe_tensor(id, shape, strides_for(shape, Layout::channels_last), dtype).finalize();
}

Descriptor describe_convolution(const Problem& problem) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
           data_type(promote(problem.dtype, DType::float32)))
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, both(problem.geometry.padding))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, both(problem.geometry.padding))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, both(problem.geometry.dilation))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, both(problem.geometry.stride))
      .finalize();
}

}  // namespace

Problem::Problem(Pass pass, DType dtype, const kernels::ConvGeometry& geometry, const Shape& input,
                 const Shape& weight, const Shape& output)
    : pass(pass), dtype(dtype), geometry(geometry), input(input), weight(weight), output(output) {
  if (geometry.groups != 1) return;
  const int64_t vector = alignment_bytes / size_of(dtype);
  this->input[1] = this->weight[1] = round_up(input[1], vector);
  this->output[1] = this->weight[0] = round_up(output[1], vector);
}

Descriptor describe_operation(const Problem& problem) {
  const PassNames& names = pass_names.at(static_cast<size_t>(problem.pass));
  Descriptor operation(names.operation);
  operation.set(names.convolution, describe_convolution(problem))
      .set(names.input, describe_images(input_id, problem.input, problem.dtype))
      .set(names.weight, describe_images(weight_id, problem.weight, problem.dtype))
      .set(names.output, describe_images(output_id, problem.output, problem.dtype));
  if (problem.dtype == DType::float64) {
    operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  return operation.finalize();
}

}  // namespace stretto::cuda::cudnn
