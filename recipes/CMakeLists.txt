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
  USES algorithms
  LINKS nlohmann_json::nlohmann_json
  SOURCES
    assembly.cpp builtin_components.cpp builtin_datasets.cpp bundled.cpp completion.cpp composer_spellings.cpp
    held_out_data.cpp inheritance.cpp inputs.cpp listing.cpp
    mds_dataset.cpp model_folder.cpp overrides.cpp recipe.cpp run_directory.cpp
    settings.cpp settings_reader.cpp settings_writer.cpp shorthands.cpp text_datasets.cpp
    text_setup.cpp)
target_include_directories(stretto_recipes PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
