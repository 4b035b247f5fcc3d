stretto_module(tasks
  USES nn data program
  LINKS ${STRETTO_YAML} ZLIB::ZLIB nlohmann_json::nlohmann_json
  SOURCES
    architecture.cpp data_spec.cpp inference.cpp models.cpp options.cpp precision.cpp prediction.cpp predictor.cpp
    preprocessing.cpp registry.cpp surgery.cpp task.cpp yaml.cpp
    architectures/bert.cpp architectures/decoders.cpp architectures/resnet.cpp
    architectures/efficientnet.cpp architectures/sentence_files.cpp
    architectures/small_classifiers.cpp architectures/vit.cpp
    classes/imagenet_synsets.cpp classes/matching.cpp classes/relabelled.cpp
    folder/checkpoint_file.cpp folder/image_config.cpp folder/loading.cpp folder/location.cpp
    folder/model_folder.cpp folder/run_config.cpp
    folder/base_weights.cpp folder/input_settings.cpp folder/peft.cpp
    export/export.cpp export/gguf_file.cpp export/gguf_models.cpp export/gguf_tokenizer.cpp
    export/onnx_model.cpp
    generation/generator.cpp generation/sampling.cpp
    kinds/classification.cpp kinds/guesses.cpp kinds/masked_language_modeling.cpp
    kinds/causal_language_modeling.cpp kinds/regression.cpp kinds/embedding.cpp
    kinds/multi_label.cpp kinds/segmentation.cpp kinds/tagging.cpp
    metrics/confusion.cpp metrics/errors.cpp metrics/means.cpp metrics/sets.cpp
    tokenizers/bpe.cpp tokenizers/word_piece.cpp)
