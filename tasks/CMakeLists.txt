stretto_module(tasks
  USES nn data
  SOURCES
    confusion_metrics.cpp metrics.cpp)
