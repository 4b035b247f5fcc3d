stretto_module(algorithms
  USES trainer
  SOURCES blurpool.cpp label_smoothing.cpp progressive_resizing.cpp surgeries.cpp)
