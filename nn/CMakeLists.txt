stretto_module(nn
  USES program
  LINKS nlohmann_json::nlohmann_json
  SOURCES
    containers.cpp hooks.cpp initializers.cpp layers.cpp model.cpp folder_files.cpp module.cpp residual.cpp
    skip_init.cpp surgery.cpp transformer.cpp weights.cpp whitening.cpp bert/encoder.cpp bert/heads.cpp
    bert/pretrained.cpp bert/tokens.cpp airbench/airbench.cpp mnist/mnist_classifier.cpp
    resnet/cifar.cpp resnet/imagenet.cpp resnet/pretrained.cpp collections.cpp convolutions.cpp
    functions.cpp multihead_attention.cpp recurrent.cpp recurrent_steps.cpp transformer_layers.cpp
    causal_attention.cpp rotary.cpp decoders/configs.cpp decoders/decoder.cpp decoders/gpt2.cpp
    decoders/llama.cpp decoders/tokens.cpp frozen_linear.cpp lora.cpp task_losses.cpp
    bert/configs.cpp bert/layers.cpp efficientnet/efficientnet.cpp resnet/unet.cpp vit/configs.cpp
    vit/vit.cpp)
