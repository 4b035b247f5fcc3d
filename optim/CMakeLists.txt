stretto_module(optim
  USES autograd
  SOURCES
    flat_gradients.cpp flat_layout.cpp flat_state.cpp flat_weights.cpp
    loss_scaler.cpp muon.cpp optimizer.cpp plateau.cpp saving.cpp schedulers.cpp update_rule.cpp)
