# The bundled recipes are compiled in, so that the program is one file that works anywhere.
file(GLOB recipe_files CONFIGURE_DEPENDS bundled/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipe_files})
set(entries "")
foreach(file IN LISTS recipe_files)
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/bundled_recipes.inc CONTENT "@entries@" @ONLY)

stretto_module(recipes
  USES algorithms kernels
  LINKS
    ${STRETTO_YAML}
    nlohmann_json::nlohmann_json CLI11::CLI11
  SOURCES
    assembly.cpp builtin_components.cpp builtin_datasets.cpp bundled.cpp command_line.cpp
    completion.cpp document.cpp held_out_data.cpp inheritance.cpp inputs.cpp language.cpp
    language_components.cpp mds_dataset.cpp model_folder.cpp old_spellings.cpp
    overrides.cpp recipe.cpp registry.cpp settings.cpp settings_reader.cpp settings_writer.cpp
    commands/bench_cases.cpp commands/bench_costs.cpp commands/bench_custom.cpp
    commands/bench_inputs.cpp commands/bench_ops.cpp commands/bench_step.cpp
    commands/bench_workload.cpp commands/data_convert.cpp commands/data_inspect.cpp
    commands/json_lines.cpp commands/list.cpp commands/predict.cpp commands/run_directory.cpp
    commands/same_recipe.cpp commands/signals.cpp commands/train.cpp report/chart.cpp
    report/page.cpp report/run_history.cpp)
# `bench ops`, `data`, deepspeed_config and resuming are built on the insides of other modules.
target_include_directories(stretto_recipes PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR}/generated ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/data/src
  ${PROJECT_SOURCE_DIR}/trainer/src)
