stretto_module(optim
  USES autograd
  SOURCES flat_state.cpp optimizer.cpp schedulers.cpp update_rule.cpp)
