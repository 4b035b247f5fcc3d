#include "recipes/run_directory.h"

#include <set>
#include "testing/classifiers.h"

namespace stretto::testing {

TEST_CASE("runs that start together get a directory each, or the later one is refused") {
  using recipes::RunDirectory;
  const PhotoShell shell;
  const RunDirectory first("", "", "photos.yaml", false);
  const RunDirectory second("", "", "photos.yaml", false);
  const RunDirectory third("", "", "photos.yaml", false);
  CHECK(std::set{first.path(), second.path(), third.path()}.size() == 3);

  RunDirectory slow("run", "", "photos.yaml", false);
  result_of(shell.train_on_photos("run"));
  CHECK_REFUSED(slow.prepare({}, recipes::Recipe::load("photos.yaml")), "is not empty");
}

TEST_CASE("a URI is never taken for a folder on the disk") {
  const PhotoShell shell;
  const Outcome outcome = shell.train_on_photos("s3://bucket/run");
  CHECK(outcome.status == 2);
  CHECK_MENTIONS(outcome.err, "on the disk", "save_folder");
  CHECK_REFUSED(nn::save_weights(*nn::linear({1, 1}), "s3://bucket/w.safetensors"), "URI");
  CHECK_REFUSED(Trainer({.model = nn::mnist_classifier(), .run_directory = "s3://bucket/run"}),
                "on the disk");
  CHECK(!fs::exists("s3:"));
}

TEST_CASE("a text run that fails while it writes its first files starts again") {
  const Shell shell;
  save_classifier("model", {"a", "b"});
  shell.directory.write("a.csv", texts_with_labels(20, {"a", "b"}));
  const Strings arguments{
      "train",     "-f",  "bert_finetune",   "--datadir",        "a.csv",
      "--run-dir", "run", "load_path=model", "max_duration=1ba", "autoresume=true"};
  // As after a kill, the run gets no further than its vocabulary, and tidies nothing.
  const recipes::Recipe recipe =
      recipes::Recipe::load("bert_finetune", {.overrides = {"save_folder=checkpoints"}});
  recipes::RunDirectory directory("run", "", "bert_finetune", true);
  fs::create_directory("run");
  directory.prepare({.run_directory = "run"}, recipe);
  fs::copy("model/vocab.txt", "run");
  CHECK(result_of(shell.run(arguments))["time/batch"] == 1);
}

}  // namespace stretto::testing
