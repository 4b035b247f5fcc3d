#pragma once

#include "testing/classifiers.h"
#include "testing/task_models.h"

namespace stretto::testing {

/// A shell with "photos", and with two small published models: "vit" and "bert".
class TaskShell : public Shell {
 public:
  TaskShell() {
    write_classes(directory, "photos", shades, 5);
    json vit = read_golden("tasks").at("timm's vit");
    fs::create_directory("vit");
    save_safetensors("vit/model.safetensors", task_model(vit)->state_dict());
    vit["config"]["pretrained_cfg"] = {{"input_size", {3, 32, 32}}};
    directory.write("vit/config.json", vit["config"].dump());
    save_classifier("bert", {"x", "y"});
  }

  Outcome finetune(const std::string& model, const std::string& data,
                   const Strings& more = {"max_duration=2ba"}) const {
    fs::remove_all("run");
    Strings arguments{"finetune", "-m", model, "--datadir", data, "--run-dir", "run"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run(arguments);
  }

  json predicted(const std::string& input, const std::string& model = "run") const {
    return result_of(run({"predict", "-m", model, input}));
  }

  /// Different texts in the vocabulary of "bert", each followed by what `rest` gives for its
  /// number.
  void write_table(const std::string& name, const std::string& header,
                   const std::function<std::string(int)>& rest) const {
    std::string table = header + "\n";
    for (int row = 0; row < 20; ++row) {
      for (int bit = 0; bit < 5; ++bit) table += row / (1 << bit) % 2 == 0 ? "fine " : "poor ";
      table += "so" + rest(row) + "\n";
    }
    directory.write(name, table);
  }

 private:
  Variable cache_{"XDG_CACHE_HOME", directory / "cache"};
};

/// The cause of a call that must have been refused before training.
inline std::string refusal_of(const Outcome& outcome) {
  CHECK_MESSAGE(outcome.status == 2, outcome.err);
  CHECK(!fs::exists("run/weights.safetensors"));
  return outcome.err;
}

}  // namespace stretto::testing
