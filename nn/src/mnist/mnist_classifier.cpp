#include "image_classifier.h"

namespace stretto::nn {

std::vector<Option> MnistClassifierOptions::describe() { return describe_classifier(*this); }

ModelPtr mnist_classifier(const MnistClassifierOptions& options) {
  checked("mnist_classifier", options);
  return make_classifier(
      {
          {"conv1",
           conv2d({.in_channels = options.in_channels, .out_channels = 16, .kernel_size = 3})},
          {"relu1", relu()},
          {"conv2", conv2d({.in_channels = 16, .out_channels = 32, .kernel_size = 3})},
          {"bn", batch_norm({.num_features = 32})},
          {"relu2", relu()},
          {"pool", adaptive_avg_pool2d(4)},
          {"flatten", flatten()},
          {"fc1", linear({.in_features = 512, .out_features = 32})},
          {"relu3", relu()},
          {"fc2", linear({.in_features = 32, .out_features = options.num_classes})},
      },
      options);
}

}  // namespace stretto::nn
