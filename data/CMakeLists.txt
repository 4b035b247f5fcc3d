stretto_module(data
  USES core runtime
  LINKS Threads::Threads LibArchive::LibArchive ZLIB::ZLIB JPEG::JPEG PNG::PNG
  SOURCES
    archives.cpp batch_maker.cpp byte_images.cpp cifar.cpp dataset.cpp dataset_files.cpp
    labelled_images.cpp loader.cpp mnist.cpp published_classes.cpp synthetic.cpp transforms.cpp
    images/folder_index.cpp images/image_file.cpp images/image_folder.cpp images/index_cache.cpp
    images/jpeg.cpp images/png.cpp images/preparation.cpp images/resampling.cpp images/windows.cpp
    support/compression.cpp)

if(STRETTO_HAS_CURL)
  target_sources(stretto_data PRIVATE src/download.cpp src/support/curl.cpp src/support/http.cpp)
  target_link_libraries(stretto_data PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
  target_include_directories(stretto_data SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  set_property(SOURCE src/support/curl.cpp PROPERTY COMPILE_DEFINITIONS
    STRETTO_CURL_LIBRARY_DIR="${STRETTO_CURL_LIBRARY_DIR}")
else()
  target_sources(stretto_data PRIVATE src/without_curl.cpp)
endif()
