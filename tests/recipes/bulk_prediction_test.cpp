#include "testing/task_shell.h"

namespace stretto::testing {

TEST_CASE("a table's columns are carried through as text, and a bad row loses no other") {
  const TaskShell shell;
  shell.directory.write(
      "new.csv", "id;text;class\n-1;fine so;=1+1\n2;;b\n3;poor;a;b\n4;\"@so, \"\"so\"\"\";\n");
  shell.directory.write(
      "new.jsonl",
      "{\"text\": \"poor\", \"id\": [5]}\n{\"text\"\n{\"text\": \"so\", \"more\": 1}\n");
  const Outcome outcome =
      shell.run({"predict", "-m", "bert", "-o", "out.csv", "new.csv", "new.jsonl"});
  CHECK(outcome.status == 1);
  CHECK_MENTIONS(outcome.err, "new.csv:3", "new.csv:4", "new.jsonl:2", "3 of the 7 inputs");
  const Strings rows = split(trimmed(shell.directory.read("out.csv")), '\n');
  REQUIRE(rows.size() == 8);
  CHECK(rows[0] == "input,class,probability,id,original_class,more,error");
  const json alone = shell.predicted("fine so", "bert");
  const Strings first = split(rows[1], ',');
  CHECK(first[1] == alone["class"].get<std::string>());
  CHECK(std::stod(first[2]) == doctest::Approx(alone["probability"].get<double>()));
  CHECK(rows[1].ends_with(",-1,'=1+1,,"));
  CHECK(rows[2] == ",,,2,b,,new.csv:3: the row has no input");
  CHECK(rows[4].starts_with(R"("'@so, ""so""",)"));
  CHECK(rows[5].ends_with(",[5],,,"));

  shell.directory.write("quote.csv", "text,id\n\"so,1\nfine,2\npoor,3\n");
  CHECK_MENTIONS(shell.run({"predict", "-m", "bert", "quote.csv"}).out, "quote.csv:3",
                 "quote.csv:4");
  shell.directory.write("first.jsonl", "{\n{\"text\": \"so\"}\n");
  CHECK_MENTIONS(shell.run({"predict", "-m", "bert", "first.jsonl"}).out, "first.jsonl:2");

  shell.directory.write("long.csv",
                        fmt::format("text,n,n\n{},-1,-2\n", join(Strings(300, "so"), " ")));
  const Outcome cut = shell.run({"predict", "-m", "bert", "long.csv"});
  CHECK(result_of(cut)["columns"] == json{{"n", "-1"}, {"n_", "-2"}});
  CHECK_MENTIONS(cut.err, "text from 'text'", "truncated", "long.csv:2");
  CHECK_MENTIONS(shell.run({"predict", "-m", "bert", "photos/dark/0.png"}).err, "is an image");

  CHECK_MENTIONS(shell.run({"predict", "-m", "bert", "-o", "./new.csv", "new.csv"}).err,
                 "is an input");
  CHECK_MENTIONS(shell.run({"predict", "-m", "bert", "-o", "bert/config.json", "so"}).err, ".csv");
}

TEST_CASE("images are predicted in batches and in order, from folders and from standard input") {
  const TaskShell shell;
  shell.directory.write("photos/grey/2.png", "no image");
  const Outcome outcome =
      shell.run({"predict", "-m", "vit", "--top", "2", "-o", "out.tsv", "batch_size=4", "photos"});
  CHECK(outcome.status == 1);
  const Strings rows = split(shell.directory.read("out.tsv"), '\n');
  REQUIRE(rows.size() == 17);
  CHECK(rows[0] ==
        "input\tclass\tprobability\tclass_1\tprobability_1\tclass_2\tprobability_2\terror");
  CHECK_MENTIONS(rows[8], "photos/grey/2.png\t\t", "none of the formats");
  const json last = shell.predicted("photos/light/4.png", "vit");
  CHECK(std::stod(split(rows[15], '\t')[2]) == doctest::Approx(last["probability"].get<double>()));

  const int original = dup(STDIN_FILENO);
  const int list = open(
      shell.directory.write("list", "photos/dark/0.png\r\nlost.png\n\nphotos/light/4.png").c_str(),
      O_RDONLY);
  dup2(list, STDIN_FILENO);
  const Outcome piped = shell.run({"predict", "-m", "vit", "-"});
  dup2(original, STDIN_FILENO);
  close(original);
  close(list);
  CHECK_MENTIONS(piped.err, "lost.png", "1 of the 3");
  CHECK_MENTIONS(piped.out, "photos/dark/0.png", R"("source": "-:4")");
}

TEST_CASE("a report shows the mistakes themselves, and how runs differ") {
  const TaskShell shell;
  write_classes(shell.directory, "photos", {{"<i>&", 100}}, 5, 9);
  result_of(shell.finetune("vit", "photos"));
  const std::string page = shell.directory.read("run/report.html");
  CHECK_MENTIONS(page, "vit, from ", "image_folder, in ", "Best score", "Learning rate by epoch",
                 "Confusion matrix", "<th>Precision<th>Recall", "&#60;i&#62;&#38;",
                 "data:image/jpeg;base64,/9j/");
  CHECK(page.find("<i>") == std::string::npos);
  fs::rename("run", "first");
  result_of(shell.finetune("vit", "photos", {"max_duration=2ba", "weight_decay=0.25"}));
  REQUIRE(shell.run({"report", "first", "run"}).status == 0);
  const std::string both = shell.directory.read("report.html");
  CHECK_MENTIONS(both, "<td>optimizers.adamw.weight_decay<td>0.01<td>0.25");
  CHECK(both.find("<td>optimizers.adamw.lr") == std::string::npos);
}

TEST_CASE("the usual short keys set what people mean by them") {
  const recipes::Recipe recipe = recipes::Recipe::load(
      "finetune", {.overrides = {"epochs=3", "lr=0.001", "batch_size=8", "image_size=112",
                                 "num_classes=4", "skip_corrupt=true"}});
  CHECK(recipe.get("max_duration") == "3ep");
  CHECK(recipe.get("optimizers.adamw.lr") == "0.001");
  CHECK(recipe.get("parameter_groups.0.optimizers.adamw.lr") == "0.01");
  CHECK(recipe.get("train_batch_size") == "8");
  CHECK(recipe.get("val_dataset.image_folder.crop_size") == "112");
  CHECK(recipe.get("val_dataset.image_folder.resize_size") == "128");
  CHECK(recipe.get("val_dataset.image_folder.skip_corrupt") == "true");
  CHECK(recipe.get("model.resnet.num_classes") == "4");
  const auto with = [](const std::string& assignment) {
    return recipes::Recipe::load("bert_finetune", {.overrides = {assignment}});
  };
  CHECK(with("device=cuda").get("device") == "gpu");
  CHECK_REFUSED(with("epochs=three"), "epochs=three", "whole number");
  CHECK_REFUSED(with("image_size=64"), "no dataset whose images");
  CHECK(message_of<UsageError>([&] { with("xyzzy=1"); }).size() < 250);
  CHECK(Shell().run({"predict", "--help"}).out.starts_with("Examples:\n  stretto predict -m"));
}

}  // namespace stretto::testing
