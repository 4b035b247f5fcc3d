stretto_module(core
  LINKS Threads::Threads nlohmann_json::nlohmann_json
  SOURCES
    batch.cpp collectives.cpp communicator.cpp device.cpp dtype.cpp files.cpp fixed_weights.cpp
    kernel_policy.cpp
    log.cpp options.cpp random.cpp safetensors.cpp shape.cpp tensor.cpp text.cpp time.cpp
    tensor_text.cpp token_batch.cpp
    kernels/table.cpp kernels/work.cpp
    memory/caching_allocator.cpp memory/host_copy.cpp memory/storage.cpp memory/views.cpp)
