stretto_module(distributed
  USES nn optim
  SOURCES
    broadcast.cpp distributed_state.cpp gradient_averaging.cpp sharded_gradients.cpp shards.cpp)
