stretto_module(data
  USES runtime io
  LINKS
    Threads::Threads ZLIB::ZLIB JPEG::JPEG PNG::PNG
    nlohmann_json::nlohmann_json ${STRETTO_DATA_LIBRARIES}
  SOURCES
    batch_maker.cpp byte_images.cpp cifar.cpp class_labels.cpp dataset.cpp dataset_files.cpp
    held_out.cpp labelled_images.cpp loader.cpp mnist.cpp published_classes.cpp sample_digests.cpp
    split_names.cpp synthetic.cpp transforms.cpp
    bpe/chat_template.cpp bpe/merging.cpp bpe/pattern.cpp bpe/stages.cpp bpe/tokenizer.cpp
    jinja/builtins.cpp jinja/lexer.cpp jinja/operators.cpp jinja/parser.cpp jinja/printing.cpp
    jinja/render.cpp jinja/strings.cpp jinja/value.cpp
    images/bmp.cpp images/encoders.cpp images/folder_index.cpp images/gif.cpp images/image_file.cpp
    images/image_folder.cpp images/index_cache.cpp images/inspection.cpp images/jpeg.cpp
    images/listing.cpp images/orientation.cpp images/png.cpp images/preparation.cpp
    images/raw_pixels.cpp images/resampling.cpp images/split_folders.cpp images/tiff.cpp
    images/webp.cpp images/windows.cpp
    mds/codecs.cpp mds/column.cpp mds/encoding.cpp mds/field.cpp mds/index.cpp mds/shard.cpp
    mds/writer.cpp
    streaming/cache_space.cpp streaming/catalog.cpp streaming/dataset.cpp streaming/epoch_plan.cpp
    streaming/images.cpp streaming/open_shards.cpp streaming/shard_files.cpp streaming/source.cpp
    streaming/texts.cpp
    text/added_tokens.cpp text/decoding.cpp text/files.cpp text/held_texts.cpp text/json_records.cpp
    text/lines.cpp text/records.cpp text/row_reader.cpp text/split_files.cpp text/tables.cpp
    text/token_datasets.cpp text/token_rows.cpp text/tokenizer.cpp text/tokenizer_files.cpp
    text/vocabulary_learning.cpp text/word_piece.cpp text/word_piece_files.cpp text/words.cpp
    text/conversation_files.cpp text/conversation_rows.cpp text/merge_learner.cpp
    text/packed_text.cpp bpe/learning.cpp
    balance.cpp images/image_masks.cpp images/image_table.cpp images/mask_files.cpp
    images/mask_folders.cpp text/label_kinds.cpp text/survey.cpp text/word_spans.cpp)
target_include_directories(stretto_data SYSTEM PRIVATE ${STRETTO_XXHASH_INCLUDE_DIR}
  ${STRETTO_STB_INCLUDE_DIR} ${STRETTO_tiff_INCLUDE_DIR} ${STRETTO_webpdemux_INCLUDE_DIR})
target_link_libraries(stretto_data PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(src/images/tiff.cpp src/images/webp.cpp PROPERTIES
  COMPILE_DEFINITIONS "${STRETTO_LOADED_LIBRARIES}")
# stb_image is compiled here, and lets the sizes in a damaged header overflow before it checks them.
set_source_files_properties(src/images/bmp.cpp PROPERTIES
  COMPILE_OPTIONS "-fwrapv;-fno-sanitize=shift;-Wno-unused-function")
