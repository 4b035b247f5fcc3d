#include "builtin.h"
#include "stretto/nn/models.h"

namespace stretto::tasks {

void add_small_classifiers(Registry& registry) {
  registry.models.add<nn::AirbenchOptions>(
      {"airbench", "The network of the CIFAR-10 speed record; train it with whitening"},
      nn::airbench);
  registry.models.add<nn::MnistClassifierOptions>(
      {"mnist_classifier", "Two convolutions and two linear layers", {"mnist_model"}},
      nn::mnist_classifier);
}

}  // namespace stretto::tasks
