stretto_module(capi
  USES recipes
  LINKS nlohmann_json::nlohmann_json
  SOURCES arrays.cpp host_data.cpp model.cpp status.cpp trainer.cpp)
