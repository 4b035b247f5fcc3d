#pragma once

#include <map>
#include <string>

namespace stretto::recipes::commands {

/// What a command's help starts with. The empty name is for the program's own.
inline std::string examples_for(const std::string& command) {
  static const std::map<std::string, std::string> all{{"", R"(
  stretto finetune -m timm/resnet18.a1_in1k --datadir photos --run-dir runs/photos
  stretto predict -m runs/photos -o sorted.csv inbox/
  stretto train -f tutorial_baseline --datadir data epochs=3 lr=0.05
)"},
                                                      {"finetune", R"(
  stretto finetune -m timm/resnet18.a1_in1k --datadir photos --run-dir runs/photos
  stretto finetune -m distilbert/distilbert-base-uncased --datadir tickets.csv label_column=queue
  stretto finetune -m HuggingFaceTB/SmolLM2-135M-Instruct --datadir chats.jsonl epochs=2 lr=0.0005
)"},
                                                      {"train", R"(
  stretto train -f tutorial_baseline --datadir data --run-dir runs/baseline
  stretto train -f my_recipe.yaml epochs=3 lr=0.001 batch_size=64 device=cuda
)"},
                                                      {"eval", R"(
  stretto eval -m runs/photos --datadir more_photos
  stretto eval -f resnet56_cifar10 --weights resnet56.safetensors --datadir data
)"},
                                                      {"predict", R"(
  stretto predict -m runs/photos -o sorted.csv inbox/
  stretto predict -m dslim/bert-base-NER "Ada Lovelace lived in London"
  find inbox -name '*.jpg' | stretto predict -m runs/photos -
)"},
                                                      {"generate", R"(
  stretto generate -m HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
)"},
                                                      {"export", R"(
  stretto export -m runs/photos --format onnx -o photos.onnx
  stretto export -m runs/shop --format gguf -o shop.gguf
)"},
                                                      {"report", R"(
  stretto report runs/baseline runs/sped_up -o report.html
)"},
                                                      {"bench", R"(
  stretto bench step --model resnet50 --batch-size 32
  stretto bench ops conv
)"},
                                                      {"list", R"(
  stretto list recipes
  stretto list algorithms mixup
)"}};
  const auto found = all.find(command);
  return found != all.end() ? "Examples:" + found->second + "\n" : "";
}

}  // namespace stretto::recipes::commands
