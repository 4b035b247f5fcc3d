stretto_module(nn
  USES autograd
  LINKS nlohmann_json::nlohmann_json
  SOURCES
    containers.cpp hooks.cpp initializers.cpp layers.cpp model.cpp model_folder.cpp module.cpp residual.cpp
    skip_init.cpp surgery.cpp transformer.cpp weights.cpp whitening.cpp bert/encoder.cpp bert/heads.cpp
    bert/pretrained.cpp models/airbench.cpp models/resnet.cpp models/resnet_folder.cpp
    models/small.cpp)
