stretto_module(distributed
  USES nn optim
  SOURCES
    broadcast.cpp distributed_state.cpp gradient_averaging.cpp loading.cpp sharded_gradients.cpp shards.cpp
    sharding/bundles.cpp sharding/gradient_scatter.cpp sharding/mesh.cpp sharding/model.cpp
    sharding/pages.cpp sharding/parameter.cpp sharding/residency.cpp sharding/sharding.cpp
    sharding/state.cpp)
