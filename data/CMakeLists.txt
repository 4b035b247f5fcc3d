stretto_module(data
  USES core runtime
  LINKS
    Threads::Threads LibArchive::LibArchive ZLIB::ZLIB JPEG::JPEG PNG::PNG OpenSSL::Crypto
    nlohmann_json::nlohmann_json ${STRETTO_DATA_LIBRARIES}
  SOURCES
    archives.cpp batch_maker.cpp byte_images.cpp cifar.cpp dataset.cpp dataset_files.cpp
    sample_digests.cpp held_out.cpp class_labels.cpp split_names.cpp
    labelled_images.cpp loader.cpp mnist.cpp published_classes.cpp synthetic.cpp transforms.cpp
    images/encoders.cpp images/folder_index.cpp images/image_file.cpp images/image_folder.cpp
    images/index_cache.cpp images/jpeg.cpp images/png.cpp images/preparation.cpp
    images/bmp.cpp images/gif.cpp images/inspection.cpp images/listing.cpp images/orientation.cpp
    images/split_folders.cpp images/tiff.cpp images/webp.cpp
    images/raw_pixels.cpp images/resampling.cpp images/windows.cpp
    mds/codecs.cpp mds/column.cpp mds/encoding.cpp mds/field.cpp mds/index.cpp mds/shard.cpp
    mds/writer.cpp
    stores/azure.cpp stores/credentials.cpp stores/local.cpp stores/object_store.cpp stores/s3.cpp
    stores/known_hosts.cpp stores/session.cpp stores/sftp.cpp stores/signature.cpp stores/web.cpp
    stores/azure_address.cpp stores/names.cpp support/free_space.cpp support/ini.cpp
    streaming/cache_space.cpp streaming/catalog.cpp streaming/dataset.cpp streaming/epoch_plan.cpp
    streaming/images.cpp streaming/open_shards.cpp streaming/shard_files.cpp streaming/source.cpp
    streaming/texts.cpp
    text/decoding.cpp text/files.cpp text/lines.cpp text/records.cpp text/tables.cpp text/tasks.cpp
    text/added_tokens.cpp text/held_texts.cpp text/json_records.cpp text/row_reader.cpp
    text/split_files.cpp text/tokenizer_files.cpp text/word_piece_files.cpp
    text/token_rows.cpp text/tokenizer.cpp text/vocabulary_learning.cpp text/words.cpp
    support/compression.cpp support/descriptor.cpp support/digests.cpp)
target_include_directories(stretto_data SYSTEM PRIVATE ${STRETTO_XXHASH_INCLUDE_DIR}
  ${STRETTO_STB_INCLUDE_DIR} ${STRETTO_tiff_INCLUDE_DIR} ${STRETTO_webpdemux_INCLUDE_DIR})
target_link_libraries(stretto_data PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(src/images/tiff.cpp src/images/webp.cpp PROPERTIES
  COMPILE_DEFINITIONS "${STRETTO_LOADED_LIBRARIES}")
# stb_image is compiled here, and lets the sizes in a damaged header overflow before it checks them.
set_source_files_properties(src/images/bmp.cpp PROPERTIES
  COMPILE_OPTIONS "-fwrapv;-fno-sanitize=shift;-Wno-unused-function")

if(STRETTO_HAS_CURL)
  target_sources(stretto_data PRIVATE src/download.cpp src/support/curl.cpp src/support/http.cpp)
  target_include_directories(stretto_data SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  set_property(SOURCE src/support/curl.cpp PROPERTY COMPILE_DEFINITIONS
    STRETTO_CURL_LIBRARY_DIR="${STRETTO_CURL_LIBRARY_DIR}")
else()
  target_sources(stretto_data PRIVATE src/without_curl.cpp)
endif()
