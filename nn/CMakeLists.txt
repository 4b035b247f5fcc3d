stretto_module(nn
  USES autograd
  SOURCES
    containers.cpp initializers.cpp layers.cpp model.cpp models.cpp module.cpp surgery.cpp weights.cpp)
