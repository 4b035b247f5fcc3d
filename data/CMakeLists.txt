stretto_module(data
  USES core runtime
  LINKS
    Threads::Threads LibArchive::LibArchive ZLIB::ZLIB JPEG::JPEG PNG::PNG OpenSSL::Crypto
    nlohmann_json::nlohmann_json ${STRETTO_DATA_LIBRARIES}
  SOURCES
    archives.cpp batch_maker.cpp byte_images.cpp cifar.cpp dataset.cpp dataset_files.cpp
    content_digest.cpp split_names.cpp
    labelled_images.cpp loader.cpp mnist.cpp published_classes.cpp synthetic.cpp transforms.cpp
    images/encoders.cpp images/folder_index.cpp images/image_file.cpp images/image_folder.cpp
    images/index_cache.cpp images/jpeg.cpp images/png.cpp images/preparation.cpp
    images/raw_pixels.cpp images/resampling.cpp images/windows.cpp
    mds/codecs.cpp mds/column.cpp mds/encoding.cpp mds/field.cpp mds/index.cpp mds/shard.cpp
    mds/writer.cpp
    stores/azure.cpp stores/credentials.cpp stores/local.cpp stores/object_store.cpp stores/s3.cpp
    stores/known_hosts.cpp stores/session.cpp stores/sftp.cpp stores/signature.cpp stores/web.cpp
    streaming/cache_space.cpp streaming/catalog.cpp streaming/dataset.cpp streaming/epoch_plan.cpp
    streaming/images.cpp streaming/open_shards.cpp streaming/shard_files.cpp streaming/source.cpp
    streaming/texts.cpp
    text/decoding.cpp text/files.cpp text/lines.cpp text/records.cpp text/tables.cpp text/tasks.cpp
    text/token_rows.cpp text/tokenizer.cpp text/vocabulary_learning.cpp text/words.cpp
    support/compression.cpp support/descriptor.cpp support/digests.cpp)
target_include_directories(stretto_data SYSTEM PRIVATE ${STRETTO_XXHASH_INCLUDE_DIR})

if(STRETTO_HAS_CURL)
  target_sources(stretto_data PRIVATE src/download.cpp src/support/curl.cpp src/support/http.cpp)
  target_link_libraries(stretto_data PRIVATE ${CMAKE_DL_LIBS})
  target_include_directories(stretto_data SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  set_property(SOURCE src/support/curl.cpp PROPERTY COMPILE_DEFINITIONS
    STRETTO_CURL_LIBRARY_DIR="${STRETTO_CURL_LIBRARY_DIR}")
else()
  target_sources(stretto_data PRIVATE src/without_curl.cpp)
endif()
