stretto_module(core
  LINKS Threads::Threads nlohmann_json::nlohmann_json
  SOURCES
    batch.cpp communicator.cpp device.cpp dtype.cpp kernel_policy.cpp kernel_table.cpp log.cpp
    options.cpp random.cpp safetensors.cpp shape.cpp storage.cpp tensor.cpp time.cpp
    support/caching_allocator.cpp support/collectives.cpp support/directory_lock.cpp
    support/files.cpp support/host_copy.cpp support/kernel_work.cpp support/text.cpp
    support/token_batch.cpp support/views.cpp)
