#include "core/files.h"
#include "testing/golden.h"
#include "testing/photos.h"
#include "testing/shards.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

json convert(const Shell& shell, Strings arguments) {
  arguments.insert(arguments.begin(), {"data", "convert"});
  const Outcome outcome = shell.run(arguments);
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  CHECK_MENTIONS(outcome.err, "converting");
  return json::parse(outcome.out);
}

void check_same_samples(const data::DatasetPtr& converted, const data::DatasetPtr& original) {
  REQUIRE(converted->size() == original->size());
  const data::LoaderOptions all{.batch_size = original->size()};
  const Batch ours = data::loader(converted, all)->batch(0, 0);
  const Batch expected = data::loader(original, all)->batch(0, 0);
  CHECK(relative_error(ours.inputs, expected.inputs) == 0);
  CHECK(relative_error(ours.targets, expected.targets) == 0);
}

}  // namespace

TEST_CASE("CIFAR, IDX files and image folders give the same inputs once converted") {
  const Shell shell;
  write_cifar10(shell.directory, "cifar-10-batches-bin", 4);
  const json summary = convert(shell, {"cifar10", ".", "mds/train", "--size-limit", "10kb"});
  CHECK(
      (summary["samples"] == 20 && summary["shards"] == 7 && summary["columns"]["image"] == "pil"));
  const data::ImageOptions cifar = data::cifar10_defaults();
  const auto converted = data::mds_images({.local = "mds", .split = "train"},
                                          {.images = {.mean = cifar.mean, .std = cifar.std}});
  check_same_samples(converted, data::cifar10(".", Split::train));
  CHECK(converted->class_names() == data::cifar10_classes());

  const data::MDSImageOptions grey{.images = {.mean = {0}, .std = {1}, .grayscale = true}};
  convert(shell, {"mnist", "data", "digits", "--split", "test", "--encoding", "png"});
  check_same_samples(data::mds_images({.local = "digits"}, grey), data::mnist("data", Split::test));
  convert(shell, {"idx", shell.directory.write("a", idx_images(40)), "pair", "--labels",
                  shell.directory.write("b", idx_labels(40))});
  check_same_samples(data::mds_images({.local = "pair"}, grey), data::mnist("data", Split::test));

  write_photos(shell.directory, "photos", 3);
  const data::ImageFolderOptions sizes{.augment = true, .crop_size = 8, .index_cache = "none"};
  convert(shell, {"image_folder", "photos", "in order", "--keep-order"});
  check_same_samples(data::mds_images({.local = "in order"}, {.images = sizes}),
                     data::image_folder("photos", Split::train, sizes));

  shell.directory.write("photos/train/cat/9.jpg", "<!DOCTYPE html>");
  CHECK_MENTIONS(shell.run({"data", "convert", "image_folder", "photos", "mixed"}).err, "9.jpg",
                 "HTML", "--skip-corrupt");
  convert(shell, {"image_folder", "photos", "mixed", "--skip-corrupt"});
  CHECK(!std::ranges::is_sorted(
      data::loader(data::mds_images({.local = "mixed"}, {.images = sizes}), {.batch_size = 99})
          ->batch(0, 0)
          .targets.to_vector()));
  CHECK(shell.run({"data", "verify", "mixed", "--decode"}).status == 0);
  CHECK(shell.run({"data", "convert", "image_folder", "photos", "photos"}).status == 2);
}

TEST_CASE("JSON Lines become columns, as people save them, and a fault names its line") {
  const Shell shell;
  shell.directory.write(
      "a.jsonl",
      "\xEF\xBB\xBF{\"text\": \"é\", \"n\": 1, \"x\": 1, \"ids\": [1, 2], \"rare\": true}\r\n\r\n"
      "{\"text\": \"\", \"n\": -2, \"x\": 0.5, \"ids\": [70000]}");
  CHECK(
      convert(shell, {"jsonl", "a.jsonl", "all"})["columns"] ==
      json::parse(R"({"ids": "json", "n": "int", "rare": "json", "text": "str", "x": "float64"})"));
  const data::MDSSample last = data::StreamingDataset({.local = "all"}).record(1);
  CHECK((last["n"].integer() == -2 && last["rare"].bytes() == "null" && last["x"].number() == 0.5));
  convert(shell,
          {"jsonl", "a.jsonl", "some", "--column", "ids=ndarray:uint32", "--column", "text"});
  const data::MDSSample first = data::StreamingDataset({.local = "some"}).record(0);
  CHECK((first.fields.size() == 2 && first["text"].bytes() == "é"));
  CHECK(first["ids"].tensor().to_vector<int64_t>() == Integers{1, 2});

  const auto refusal = [&](const std::string& content, const std::string& column = "n") {
    return shell
        .run({"data", "convert", "jsonl", shell.directory.write("b.jsonl", content), "out",
              "--column", column})
        .err;
  };
  CHECK_MENTIONS(refusal(shell.directory.read("a.jsonl"), "ids=ndarray:uint16"), "b.jsonl:3",
                 "70000 does not fit");
  CHECK_MENTIONS(refusal(R"({"n": "12345678"})", "n=int"), "b.jsonl:1", "cannot take");
  CHECK_MENTIONS(refusal("{\"n\": 1}\n{\"n\": "), "b.jsonl:2", "not one JSON object");
  CHECK_MENTIONS(refusal("[{\"n\": 1}]"), "array", "each line");
  CHECK_MENTIONS(refusal("[\n  {\"n\": 1}\n]"), "array", "each line");
  CHECK_MENTIONS(refusal(R"({"n": NaN})"), "b.jsonl:1", "no NaN");
  CHECK_MENTIONS(refusal(R"({"n": -Infinity})"), "b.jsonl:1", "no NaN");
  CHECK_MENTIONS(refusal(R"({"n": 70000})", "n=float16"), "70000 does not fit in float16");
  CHECK_MENTIONS(refusal(R"({"n": [1e39]})", "n=ndarray:float32"), "does not fit in float32");
  CHECK_MENTIONS(refusal("\xFF\xFE{"), "UTF-16");
  CHECK_MENTIONS(refusal("{\"m\": 1}"), "no line", "'n'");
  CHECK_MENTIONS(refusal(""), "no object");
  CHECK_MENTIONS(refusal(R"({"n": [1]})", "n=ndarray"), "ndarray:int32");
  shell.directory.write("c.jsonl", "{\"n\": 0.5}\n{\"n\": 9007199254740993}");
  convert(shell, {"jsonl", "c.jsonl", "exact"});
  CHECK(data::StreamingDataset({.local = "exact"}).record(1)["n"].bytes() == "9007199254740993");
  shell.directory.write("d.jsonl", "{\"n\": \"text\"}\n{\"n\": null}");
  CHECK_MENTIONS(shell.run({"data", "convert", "jsonl", "d.jsonl", "gaps"}).err, "'n'", "as JSON");
}

TEST_CASE("verify says which columns it cannot read") {
  const Shell shell;
  convert(shell, {"jsonl", shell.directory.write("a.jsonl", R"({"n": "text"})"), "set"});
  std::string index = shell.directory.read("set/index.json");
  index.replace(index.find("\"str\""), 5, "\"pkl\"");
  shell.directory.write("set/index.json", index);
  CHECK_MENTIONS(shell.run({"data", "verify", "set"}).err, "'n' (pkl)", "cannot read");
}

TEST_CASE("verify names every faulty shard") {
  const Shell shell;
  write_numbered({.out = "set", .compression = "snappy", .hashes = {"md5", "xxh64"}}, 4);
  CHECK(json::parse(shell.run({"data", "verify", "set"}).out)["samples"] == 40);
  fs::remove("set/shard.00000.mds.snappy");
  std::string bytes = shell.directory.read("set/shard.00002.mds.snappy");
  bytes.back() ^= 1;
  shell.directory.write("set/shard.00002.mds.snappy", bytes);
  const Outcome outcome = shell.run({"data", "verify", "set"});
  CHECK(outcome.status == 1);
  CHECK_MENTIONS(outcome.err, "shard.00000.mds.snappy", "shard.00002.mds.snappy: its xxh64",
                 "2 of the 4 shards");
  CHECK(shell.run({"data", "inspect", "data"}).status == 2);
}

TEST_CASE("a recipe streams from several datasets, and its record repeats the run from anywhere") {
  const Shell shell;
  write_numbered({.out = "a/train"}, 6);
  write_numbered({.out = "b/train"}, 3);
  shell.directory.write("recipe.yaml", R"(
model: {resnet_cifar: {model_name: resnet_20}}
train_dataset:
  mds:
    streams:
      first: {remote: a, split: train, proportion: 3}
      second: {remote: b, split: train, proportion: 1}
    local: cache
    epoch_size: 0.04k
    cache_limit: 30kb
val_dataset: {mds: {local: b, split: train}}
algorithms: randaugment
max_duration: 1ep
train_batch_size: 8
eval_batch_size: 7
)");
  const Outcome trained =
      shell.run({"train", "-f", "recipe.yaml", "--run-dir", "run", "--datadir", "data"});
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  CHECK(json::parse(trained.out)["time/batch"] == 5);
  CHECK(json::parse(shell.run({"eval", "-f", "run"}).out)["samples"] == 30);
  const auto refusal = [&](const std::string& change) {
    const Outcome outcome =
        shell.run({"train", "-f", "recipe.yaml", "train_dataset.mds." + change});
    CHECK(outcome.status == 2);
    return outcome.err;
  };
  CHECK_MENTIONS(refusal("cache_limit=1kb"), "train_dataset", "needs to be");
  CHECK_MENTIONS(refusal("label_column=kind"), "no column 'kind'", "id, image, label");
  CHECK_MENTIONS(refusal("repeat=[1, 2, 3]"), "3 values, for 2 streams");

  fs::current_path("a");
  const Outcome again = shell.run({"train", "-f", "../run/config.yaml"});
  CHECK(json::parse(again.out)["metrics/eval/CrossEntropy"] ==
        json::parse(trained.out)["metrics/eval/CrossEntropy"]);
}

TEST_CASE("a row of very many keys converts, and nested keys and long integers stay as they were") {
  const Shell shell;
  // To search for each key among those before it would take five billion comparisons.
  std::string nested;
  for (int key = 100'000; key > 0; --key)
    nested += fmt::format(R"({}"k{}":{{}})", nested.empty() ? "" : ",", key);
  shell.directory.write(
      "a.jsonl",
      fmt::format(R"({{"n":1,"big":123456789012345678901234567890,"all":{{{}}},"n":2}})", nested));
  convert(shell, {"jsonl", "a.jsonl", "out"});
  const data::MDSSample row = data::StreamingDataset({.local = "out"}).record(0);
  CHECK((row["all"].bytes() == "{" + nested + "}"));
  CHECK(row["n"].integer() == 2);
  CHECK((row["big"].bytes() == "123456789012345678901234567890"));

  shell.directory.write("b.jsonl", "{\"n\":" + std::string(200, '[') + std::string(200, ']') + "}");
  CHECK_MENTIONS(shell.run({"data", "convert", "jsonl", "b.jsonl", "deep"}).err, "b.jsonl:1",
                 "nested too deeply");
  CHECK_MENTIONS(shell.run({"data", "convert", "jsonl", "http://me:x@host/a?b", "far"}).err,
                 "http://host/a is a URI");
}

}  // namespace stretto::testing
