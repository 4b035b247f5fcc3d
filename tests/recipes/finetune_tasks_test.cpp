#include <set>

#include "testing/task_shell.h"

namespace stretto::testing {

TEST_CASE("a name and a folder of photos give a lean run, a report and answers") {
  const TaskShell shell;
  const Outcome outcome =
      shell.finetune("vit", "photos", {"epochs=12", "lr=0.003", "image_size=16"});
  CHECK(result_of(outcome)["metrics/eval/BalancedAccuracy"] == 1);
  CHECK_MENTIONS(outcome.err, "for classification on 12 examples", "  lr ", "  best ",
                 "run/report.html", "run/weights.safetensors", "stretto predict -m 'run'");
  CHECK(!fs::exists("run/checkpoints"));
  CHECK(fs::equivalent("run/weights.safetensors", "run/model.safetensors"));
  CHECK(json::parse(shell.directory.read("run/config.json"))["model_args"]["img_size"] == 16);
  CHECK(shell.predicted("photos/light/1.png")["class"] == "light");
  CHECK(result_of(shell.run({"eval", "-m", "run", "--datadir", "photos"}))["samples"] == 3);

  // Without its recipe, it is a published model.
  fs::remove("run/config.yaml");
  write_classes(shell.directory, "more", {{"dark", 0}, {"grey", 200}}, 2, 7);
  CHECK(result_of(shell.run({"eval", "-m", "run", "--datadir", "more"}))["metrics/eval/Accuracy"] ==
        0.5);

  shell.directory.write("photos/notes/readme.txt", "no class");
  CHECK_MENTIONS(shell.finetune("vit", "photos", {"max_duration=1ba", "val_fraction=0"}).err,
                 "3 classes", "those of the training data");

  write_classes(shell.directory, "photos", {{"rare", 50}}, 1);
  CHECK_MENTIONS(refusal_of(shell.finetune("vit", "photos")), "rare/0.png",
                 "only example of the class 'rare'");
}

TEST_CASE("a table's labels settle the task, however a spreadsheet saved it") {
  const TaskShell shell;
  const auto classes_for = [&](const std::string& table) {
    CHECK_MENTIONS(shell.finetune("bert", table).err, "for multi_label on 18 examples");
    return shell.predicted("fine so")["top"];
  };
  shell.write_table("joined.csv", "text,labels",
                    [](int row) { return std::array{",a|b", ",b", ","}.at(row % 3); });
  shell.write_table("lists.csv", "Text;Labels",
                    [](int row) { return std::array{";['a', 'b']", ";['b']", ";[]"}.at(row % 3); });
  shell.write_table("wide.tsv", "text\ta\tb", [](int row) {
    return std::array{"\tTRUE\t1", "\t0\t1.0", "\t\t0"}.at(row % 3);
  });
  shell.write_table("hot.csv", "text;label", [](int row) {
    return std::array{";[1, 1]", ";[0, 1]", ";[0, 0]"}.at(row % 3);
  });
  const json expected = classes_for("joined.csv");
  CHECK(classes_for("hot.csv")[0]["probability"] == expected[0]["probability"]);
  CHECK(classes_for("lists.csv") == expected);
  CHECK(classes_for("wide.tsv") == expected);
  CHECK(json::parse(shell.directory.read("run/config.json"))["problem_type"] ==
        "multi_label_classification");
  REQUIRE(shell.run({"export", "-m", "run", "--format", "huggingface", "-o", "exported"}).status ==
          0);
  CHECK(shell.predicted("fine so", "exported")["top"] == expected);

  const auto score_for = [&](const std::string& table) {
    CHECK_MENTIONS(shell.finetune("bert", table).err, "for regression");
    return shell.predicted("fine so")["score"].get<double>();
  };
  shell.write_table("points.csv", "text,score",
                    [](int row) { return fmt::format(",{}.5", 5000 + row); });
  shell.write_table("commas.csv", "text;score",
                    [](int row) { return fmt::format(";{},5", 5000 + row); });
  const double score = score_for("points.csv");
  CHECK(std::abs(score - 5010) < 10);  // It starts in the targets' units.
  CHECK(score_for("commas.csv") == score);

  shell.write_table("flags.csv", "text,tokens,queue,urgent,done", [](int row) {
    return fmt::format(",6,q{},{},{}", row % 3, row % 2, row / 10);
  });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "flags.csv")), "could be in queue",
                 "label_columns=[urgent, done]");
  fs::create_directory("contest");
  fs::rename("flags.csv", "contest/train.csv");
  shell.directory.write("contest/test.csv", "text\nso\n");
  CHECK_MENTIONS(shell.finetune("bert", "contest", {"label_column=queue", "max_duration=1ba"}).err,
                 "for classification");
  CHECK(result_of(shell.run({"eval", "-m", "run", "--datadir", "contest"}))["samples"] == 3);

  shell.write_table("stars.csv", "text,label",
                    [](int row) { return fmt::format(",{}", 1 + row % 4); });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "stars.csv")), "could be classes or scores",
                 "--task");
  CHECK(result_of(shell.finetune("bert", "stars.csv", {"--task", "regression", "max_duration=1ba"}))
            .contains("metrics/eval/R2Score"));
  shell.write_table("prices.csv", "text;label",
                    [](int row) { return fmt::format(";1,{}", 100 + row); });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "prices.csv")), "prices.csv:2",
                 "'1,100' is not a plain number");
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "stars.csv", {"--task", "segmentation"})),
                 "cannot be fine-tuned for segmentation");
}

TEST_CASE("labels that could be meant otherwise stop the run with a question") {
  const TaskShell shell;
  shell.write_table("dots.csv", "text;label", [](int row) {
    return row < 3 ? fmt::format(";{}", 900 + row) : fmt::format(";1.{}", 100 + row);
  });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "dots.csv")), "dots.csv:5",
                 "'1.103' may separate thousands");
  shell.write_table("spaces.csv", "text;label",
                    [](int row) { return fmt::format(";1 {}", 100 + row); });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "spaces.csv")), "spaces.csv:2",
                 "thousands separators");
  shell.write_table("stray.csv", "text,a,b", [](int row) {
    return row == 4 ? ",1,n/a" : row % 2 == 0 ? ",0,1" : ",1,0";
  });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "stray.csv")), "stray.csv:6", "not 1 or 0");
  shell.write_table("codes.csv", "text,label",
                    [](int row) { return std::array{",1.1", ",1.2", ",2.1"}.at(row % 3); });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "codes.csv")), "classes or scores");
  CHECK_MENTIONS(
      shell.finetune("bert", "codes.csv", {"class_names=[1.1, 1.2, 2.1]", "max_duration=1ba"}).err,
      "for classification");
  shell.write_table("slip.csv", "text,label", [](int row) {
    return row == 7 ? ",a|b" : row % 2 == 0 ? ",a" : ",b";
  });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "slip.csv")), "slip.csv:9", "only 1 of 20");
}

TEST_CASE("a run keeps its columns and its held-out rows when its table grows or is rearranged") {
  const TaskShell shell;
  const auto write = [&](int rows, bool is_rearranged) {
    std::string table = is_rearranged ? "n;queue;label;text\n" : "text,label,queue\n";
    for (int row = 0; row < rows; ++row) {
      const std::string text = fmt::format("so {}", row);
      table += fmt::format(fmt::runtime(is_rearranged ? "{3};q{2};{1};{0}\n" : "{0},{1},q{2}\n"),
                           text, row % 2, row % 3, row);
    }
    shell.directory.write("a.csv", table);
  };
  const auto lines_scored = [&](const std::string& model) {
    const recipes::Recipe recipe = recipes::Recipe::of_run(model);
    const data::DatasetPtr scored = recipe.datasets().validation;
    std::set<int> rows;
    for (int64_t i = 0; i < scored->size(); ++i)
      rows.insert(std::stoi(scored->input_of(i).substr(3)));
    return rows;
  };
  write(30, false);
  result_of(shell.finetune("bert", "a.csv", {"label_column=queue", "max_duration=1ba"}));
  fs::rename("run", "first");
  const std::set<int> held = lines_scored("first");
  REQUIRE(held.size() == 3);
  write(30, true);
  CHECK(result_of(shell.run({"eval", "-m", "first", "--datadir", "a.csv"}))["samples"] == 3);

  for (const int rows : {45, 48, 75}) {
    write(rows, true);
    CHECK_MENTIONS(shell.finetune("first", "a.csv", {"max_duration=1ba"}).err,
                   "label from 'queue'");
    std::set<int> later = lines_scored("run");
    CHECK(result_of(shell.run({"eval", "-m", "first", "--datadir", "a.csv"}))["samples"] ==
          later.size());
    std::erase_if(later, [](int row) { return row >= 30; });
    CHECK(later == held);
  }
}

TEST_CASE("words are tagged from JSON, a table or CoNLL's format, and come back as entities") {
  const TaskShell shell;
  std::string lines;
  std::string table = "tokens,tags\n";
  std::string conll = "-DOCSTART- O\n\n";
  for (int row = 0; row < 16; ++row) {
    Strings words{"so"};
    Strings tags{"O"};
    for (int bit = 0; bit < 4; ++bit) {
      words.emplace_back(row / (1 << bit) % 2 == 0 ? "fine" : "poor");
      tags.emplace_back(words.back() == "fine" ? "O" : "I-BAD");
    }
    lines += json{{"tokens", words}, {"tags", tags}}.dump() + "\n";
    table += fmt::format("{},{}\n", join(words, " "), join(tags, " "));
    for (size_t i = 0; i < words.size(); ++i) conll += fmt::format("{} {}\n", words[i], tags[i]);
    conll += "\n";
  }
  const auto entities_from = [&](const std::string& name, const std::string& content,
                                 const char* epochs) {
    shell.directory.write(name, content);
    CHECK(result_of(shell.finetune("bert", name,
                                   {epochs, "optimizers.adamw.lr=0.05",
                                    "parameter_groups.0.optimizers.adamw.lr=0.05",
                                    "eval_interval=1dur", "save_interval=1dur", "val_fraction=0"}))
              .contains("metrics/eval/EntityF1Score"));
    return shell.predicted("\u00E9 fine poor  poor so");
  };
  const json briefly = entities_from("a.jsonl", lines, "epochs=1");
  CHECK(entities_from("a.csv", table, "epochs=1") == briefly);
  CHECK(entities_from("a.txt", conll, "epochs=1") == briefly);
  const json entities = entities_from("a.jsonl", lines, "epochs=120")["entities"];
  REQUIRE(!entities.empty());
  const json& found = entities.back();
  CHECK(found["text"] == "poor  poor");
  CHECK(found["class"] == "BAD");
  CHECK(found["start"] == 7);

  shell.directory.write("a.jsonl", lines + R"({"tokens": ["so", "so"], "tags": ["O"]})");
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "a.jsonl")), "a.jsonl:17",
                 "2 words, but 1 tags");
}

TEST_CASE("pairs train embeddings, which keep their pooling and their whole batch") {
  const TaskShell shell;
  shell.write_table("pairs.csv", "query,passage", [](int row) {
    return fmt::format(",{} seed", row % 2 == 0 ? "fine" : "poor");
  });
  CHECK(result_of(shell.finetune("bert", "pairs.csv",
                                 {"max_duration=2ba", "pooling=max", "normalize=true"}))
            .contains("metrics/eval/MeanReciprocalRank"));
  const json embedding = shell.predicted("fine so")["embedding"];
  CHECK(tensor(embedding.get<Doubles>()).square().sum().item() == doctest::Approx(1));
  fs::remove("run/config.yaml");
  CHECK(shell.predicted("fine so")["embedding"] == embedding);
  shell.directory.write(
      "run/modules.json",
      R"([{"type": "a.Transformer"}, {"type": "a.Pooling"}, {"type": "a.Dense"}])");
  CHECK_MENTIONS(shell.run({"predict", "-m", "run", "so"}).err, "modules.json", "Dense");

  CHECK_MENTIONS(
      refusal_of(shell.finetune("bert", "pairs.csv", {"device_train_microbatch_size=2"})),
      "compares the samples");
  shell.write_table("judged.csv", "sentence1,sentence2,label",
                    [](int row) { return fmt::format(",so,{}", row % 2); });
  CHECK_MENTIONS(refusal_of(shell.finetune("bert", "judged.csv", {"--task", "embedding"})),
                 "has labels");
}

TEST_CASE("a table may label images by their paths or their names") {
  const TaskShell shell;
  std::string by_path = "file_name,label\n";
  std::string by_name = "id,label\n";
  for (const auto& [shade, level] : shades) {
    for (int i = 0; i < 5; ++i) {
      by_path += fmt::format("photos\\{0}\\{1}.png,{0}\n", shade, i);
      by_name += fmt::format("{0}/{1},{0}\n", shade, i);
    }
  }
  const auto answer_from = [&](const std::string& name, const std::string& table,
                               const std::string& data) {
    shell.directory.write(name, table);
    result_of(shell.finetune("vit", data, {"max_duration=2ba", "val_fraction=0"}));
    return shell.predicted("photos/dark/0.png");
  };
  CHECK(answer_from("labels.csv", by_path, "labels.csv") ==
        answer_from("photos/train.csv", by_name, "photos"));
  CHECK(result_of(shell.run({"predict", "-m", "run", "labels.csv"}))["columns"]["label"] ==
        "light");
  shell.directory.write("labels.csv", by_path + "0.png,dark\n");
  CHECK_MENTIONS(refusal_of(shell.finetune("vit", "labels.csv")), "labels.csv:17",
                 "could be any of");
  shell.directory.write("labels.csv", by_path + "lost.png,dark\n");
  CHECK_MENTIONS(refusal_of(shell.finetune("vit", "labels.csv")), "labels.csv:17",
                 "no image 'lost.png'");
}

TEST_CASE("Composer's methods apply to a vision transformer, or are refused") {
  const TaskShell shell;
  result_of(shell.finetune(
      "vit", "photos",
      {"max_duration=2ba", "balance=weights",
       "algorithms=[mixup, label_smoothing, progressive_resizing, stochastic_depth, lora]"}));
  CHECK(shell.predicted("photos/dark/0.png")["top"].size() == 3);
  CHECK_MENTIONS(refusal_of(shell.finetune("vit", "photos", {"algorithms=[blurpool]"})),
                 "blurpool does not apply to vit");
}

TEST_CASE("a ResNet becomes a U-Net, which writes a mask of each image's own size") {
  const TaskShell shell;
  fs::create_directory("resnet");
  save_safetensors("resnet/model.safetensors", nn::resnet({.depth = 18})->state_dict());
  shell.directory.write(
      "resnet/config.json",
      R"({"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 224, 224]}})");
  write_classes(shell.directory, "streets", {{"images", 0}}, 3);
  for (int i = 0; i < 3; ++i)
    data::write_mask(fmt::format("streets/masks/{}_mask.png", i),
                     label_pattern({12, 12}, i, 2).to(DType::uint8));
  shell.directory.write("streets/classes.txt", "sky\r\nroad\r\n");
  CHECK(result_of(shell.finetune("resnet", "streets", {"max_duration=1ba"}))
            .contains("metrics/eval/MeanIoU"));
  CHECK_MENTIONS(shell.directory.read("run/report.html"), "its true mask", "road<td>", "IoU");
  CHECK(shell.predicted("streets/images/1.png")["mask"] == "predicted_masks/1.png");
  CHECK(data::read_mask("predicted_masks/1.png").shape() == Shape{12, 12});
  CHECK_MENTIONS(
      shell.run({"predict", "-m", "run", "--masks", "streets/masks", "streets/images"}).err,
      "not predicted masks");
  CHECK_MENTIONS(shell.run({"export", "-m", "run", "--format", "huggingface", "-o", "new"}).err,
                 "export it as onnx");
}

TEST_CASE("an encoder with a new head takes adapters, which an export merges") {
  const TaskShell shell;
  shell.write_table("rows.csv", "text,label", [](int row) { return row % 2 == 0 ? ",a" : ",b"; });
  const Outcome outcome =
      shell.finetune("bert", "rows.csv",
                     {"algorithms=lora", "max_duration=3ba",
                      "load_ignore_keys=[model/bert.encoder.layer.0.output.*]"});
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  REQUIRE(shell.run({"export", "-m", "run", "--format", "huggingface", "-o", "merged"}).status ==
          0);
  CHECK(shell.predicted("fine so", "merged")["probability"].get<double>() ==
        doctest::Approx(shell.predicted("fine so")["probability"].get<double>()));
}

}  // namespace stretto::testing
