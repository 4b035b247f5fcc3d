#include <sys/stat.h>

#include <set>

#include "core/text.h"
#include "images/index_cache.h"
#include "stretto/data/image_folder.h"
#include "stretto/data/loader.h"
#include "testing/checks.h"
#include "testing/photos.h"

namespace stretto::testing {
namespace {

Integers labels_in(const data::DatasetPtr& dataset) {
  return data::loader(dataset, {.batch_size = 100})->batch(0, 0).targets.to_vector<int64_t>();
}

/// Different bytes for each number, but the same picture.
std::string numbered_photo(int number) { return image_bytes("grey.jpg") + std::to_string(number); }

/// Relative to `directory`.
Strings images_listed_in(const data::DatasetPtr& dataset, const TempDir& directory) {
  Strings files(dataset->size());
  for (int64_t i = 0; i < dataset->size(); ++i)
    files[i] = fs::path(dataset->name_of(i)).lexically_relative(directory.path()).string();
  return files;
}

/// The folders of the training images, and then of those for evaluation, given one image in each.
std::string splits_of_folders(const Strings& folders,
                              data::SplitNames rule = data::SplitNames::words) {
  const TempDir directory;
  for (const std::string& folder : folders) directory.write(folder + "/a.jpg", "");
  Strings sides;
  for (const Split split : {Split::train, Split::test}) {
    Strings files = images_listed_in(
        data::image_folder(directory.path(), split, {.val_fraction = 0, .split_names = rule}),
        directory);
    for (std::string& file : files) file.resize(file.rfind('/'));
    sides.push_back(join(files, " "));
  }
  return join(sides, " | ");
}

data::DatasetPtr with_folders(const Strings& folders, const Strings& class_names = {}) {
  const TempDir directory;
  for (const std::string& folder : folders) directory.write(folder + "/a.jpg", "");
  return data::image_folder(directory.path(), Split::train,
                            {.val_fraction = 0, .class_names = class_names});
}

}  // namespace

TEST_CASE("an untidy folder gives the images and classes that a person sees") {
  const TempDir directory;
  const std::string jpeg = image_bytes("baseline.jpg");
  for (const char* name :
       {"zebra/A.JPG", "zebra/day 2/b.Jpeg", "zebra crossing/c.jfif", "é 猫/\xFF\n.jpg",
        "loose.jpg", ".thumbnails/x.jpg", "zebra/@eaDir/x.jpg"})
    directory.write(name, jpeg);
  directory.write("train/really a PNG.jpg", image_bytes("alpha.png"));
  for (const char* name : {".DS_Store", "zebra/.DS_Store", "zebra/._A.JPG", "zebra/Thumbs.db",
                           "__MACOSX/zebra/A.JPG", "notes.txt", "void/notes.txt"})
    directory.write(name, "litter");
  fs::create_directory_symlink("..", directory / "zebra/up");
  fs::create_symlink("../loose.jpg", directory / "zebra/linked.jpg");
  REQUIRE(mkfifo((directory / "zebra/pipe.jpg").c_str(), 0600) == 0);

  const Messages messages;
  const data::DatasetPtr dataset =
      data::image_folder(directory.path(), Split::train, {.val_fraction = 0});
  CHECK(dataset->class_names() == Strings{"train", "void", "zebra", "zebra crossing", "é 猫"});
  CHECK(labels_in(dataset) == Integers{0, 3, 2, 2, 2, 4});
  CHECK_MENTIONS(messages.text, "left out 1 images", "loose.jpg", "6 images for training",
                 "5 classes: train (1), void (0), zebra (3), zebra crossing (1)");
  CHECK(data::images_in(directory / "zebra/day 2") ==
        std::vector<fs::path>{directory / "zebra/day 2/b.Jpeg"});
  CHECK(data::images_in(directory.path()).size() == 7);
}

TEST_CASE("train and val are chosen by the split, and a wrong layout says what is expected") {
  const TempDir directory;
  const auto open = [&](const std::string& folder, Split split) {
    return data::image_folder(directory / folder, split, {.val_fraction = 0});
  };
  write_photos(directory, "pets", 2);
  fs::remove(directory / "pets/val/cat/0.jpg");
  CHECK((open("pets", Split::train)->size() == 4 && open("pets", Split::test)->size() == 3 &&
         open("pets/train", Split::test)->size() == 4));
  CHECK_FAILS(labels_in(open("pets", Split::train)), "dog/0.png", "[3, 19, 26]", "crop_size");
  CHECK_REFUSED(open("pets/train/cat", Split::train), "each class needs a folder", "0.jpg");
  CHECK_REFUSED(open("missing", Split::train), "missing", "No such file");
  fs::create_directory_symlink("unmounted", directory / "pets/train/more");
  const Messages messages;
  open("pets", Split::train);
  CHECK_MENTIONS(messages.text, "broken links: more");
  CHECK_REFUSED(data::image_folder(directory.path(), Split::train, {.grayscale = true}),
                "one value");
  CHECK_REFUSED(data::image_folder(directory.path(), Split::train,
                                   {.augment = true, .crop_size = 8, .crop_scale = {1, 0.5}}),
                "smaller first");
}

TEST_CASE("folders are splits by the words in their names, but a class called train is a class") {
  CHECK(splits_of_folders({"test_set/a", "training_set/a"}) == "training_set/a | test_set/a");
  CHECK(splits_of_folders({"Test2019/a", "Train2019/a", "Val2019/a"}) == "Train2019/a | Val2019/a");
  CHECK(splits_of_folders({"seg_pred/seg_pred", "seg_test/seg_test/a", "seg_train/seg_train/a"}) ==
        "seg_train/seg_train/a | seg_test/seg_test/a");
  CHECK(splits_of_folders({"all/test/a", "all/train/a"}) == "all/train/a | all/test/a");
  CHECK(splits_of_folders({"a", "b", "test/a"}) == "a b | test/a");
  CHECK(splits_of_folders({"photos/a", "test/a"}) == "photos/a | test/a");
  CHECK(splits_of_folders({"a/test", "a/train", "b/test", "b/train"}) ==
        "a/train b/train | a/test b/test");
  CHECK(splits_of_folders({"test", "train/a"}) == "train/a | train/a");
  CHECK(splits_of_folders({"car", "train"}) == "car train | car train");
  CHECK(splits_of_folders({"bus/red", "car/old", "train/fast"})
            .starts_with("bus/red car/old train/fast |"));
  CHECK(splits_of_folders({"bullet_train", "test_tube"}).starts_with("bullet_train test_tube |"));
  CHECK(splits_of_folders({"a_test/a", "a_train/a"}, data::SplitNames::exact)
            .starts_with("a_test/a a_train/a |"));
  CHECK_REFUSED(splits_of_folders({"car/old", "train/fast"}), "'train' may be a split",
                "class_names");
  CHECK_REFUSED(splits_of_folders({"test", "train"}), "no classes in them");
  CHECK_REFUSED(splits_of_folders({"test/a"}), "no folder named train");
  CHECK_REFUSED(splits_of_folders({"train1/a", "train2/a", "val/a"}), "train1, train2");
}

TEST_CASE("without a val folder, a share of each class is held out by content") {
  const TempDir directory;
  for (int i = 0; i < 44; ++i) {
    const char* name = i < 40 ? "cat" : i < 43 ? "dog" : "eel";
    for (const char* copy : {"a", "b"})
      directory.write(fmt::format("pets/train/{}/{}{}.jpg", name, copy, i), numbered_photo(i));
  }
  const auto open = [&](const char* folder, Split split) {
    return data::image_folder(directory / folder, split, {.index_cache = "none"});
  };
  const auto contents = [&](const data::DatasetPtr& dataset) {
    std::set<std::string> all;
    for (int64_t i = 0; i < dataset->size(); ++i)
      all.insert(read_file(dataset->name_of(i), 1 << 20));
    return all;
  };
  const Messages messages;
  const data::DatasetPtr held = open("pets", Split::test);
  const data::DatasetPtr kept = open("pets", Split::train);
  CHECK_MENTIONS(messages.text, "10 of 88 images are held out", "cat (8), dog (2), eel (0)",
                 "78 of 88 images for training", "cat (72), dog (4), eel (2)");
  CHECK((contents(held).size() == 5 && contents(kept).size() == 39));
  CHECK(contents(open("pets/train", Split::test)) == contents(held));
  const std::set<std::string> before = contents(held);
  fs::rename(held->name_of(0), directory / "pets/train/cat/renamed.jpg");
  CHECK(contents(open("pets", Split::test)) == before);
  CHECK(data::image_folder(directory / "pets", Split::test, {.val_fraction = 0})->size() == 88);
  write_photos(directory, "same", 3);
  CHECK_REFUSED(open("same/train", Split::test), "too few different images");
}

TEST_CASE("folders become classes as labels do, unless class_names says which they are") {
  CHECK(with_folders({"10", "2", "2.0", "1", "NaN"})->class_names() == Strings{"1", "2", "10"});
  CHECK(with_folders({"caf\u00E9", "cafe\u0301", "tea"})->class_names() == Strings{"café", "tea"});
  CHECK(with_folders({"mask", "no_mask"})->size() == 2);
  CHECK(with_folders({"train/cat", "train_labels", "val/cat"})->size() == 1);
  CHECK_REFUSED(with_folders({"Cat", "cat"}), "'cat' looks like 'Cat'");
  CHECK_REFUSED(with_folders({"cat", "cat,dog", "dog"}), "multi_label");
  CHECK_REFUSED(with_folders({"train/images", "train/masks", "val/images"}), "'masks'",
                "image_masks");
  CHECK_REFUSED(with_folders({"images/train", "images/val", "labels/train"}), "'labels'");
  CHECK_REFUSED(with_folders({"train", "trainannot", "val", "valannot"}), "'trainannot'");
  CHECK(with_folders({"images", "masks", "NaN"}, {"NaN", "images", "masks"})->size() == 3);
  CHECK_REFUSED(with_folders({"cat", "dog"}, {"cat", "eel"}), "'dog' is not among the classes");

  const TempDir directory;
  write_photos(directory, "pets", 1);
  CHECK(labels_in(data::image_folder(
            directory / "pets", Split::test,
            {.resize_size = 4, .crop_size = 4, .class_names = {"dog", "eel", "cat"}})) ==
        Integers{2, 0});
}

TEST_CASE("an image in a format that is not read stops the run, unless it is to be left out") {
  const TempDir directory;
  for (const std::string name : {"grey.jpg", "lossy.webp", "rgb.bmp", "lzw.tiff", "moving.gif"})
    directory.write("cat/" + name, image_bytes(name));
  const auto count = [&](bool skips, const Strings& extensions) {
    return labels_in(data::image_folder(directory.path(), Split::train,
                                        {.crop_size = 4,
                                         .skip_corrupt = skips,
                                         .index_cache = "none",
                                         .val_fraction = 0,
                                         .extensions = extensions}))
        .size();
  };
  CHECK(count(false, {}) == 5);
  directory.write("cat/phone.HEIC", "1234ftypheic");
  CHECK_REFUSED(count(false, {}), "cat/phone.HEIC", "skip_corrupt");
  CHECK(count(true, {}) == 5);
  CHECK(count(false, {"JPG", ".bmp"}) == 2);
}

TEST_CASE("the cache saves reading the images again, but never hides a new or a changed one") {
  const TempDir directory;
  const Variable cache_home("XDG_CACHE_HOME", directory / "cache");
  for (int i = 0; i < 4; ++i)
    directory.write(fmt::format("pets/cat/\xFF\n%41 {}.jpg", i), numbered_photo(i));
  const auto held = [&] { return data::image_folder(directory / "pets", Split::test)->name_of(0); };
  const std::string truly_held = held();

  // Only reading the files would show that these digests are false.
  const data::IndexCache cache(directory / "pets", "");
  const data::IndexCache::Facts true_facts = cache.load();
  REQUIRE(true_facts.size() == 4);
  data::IndexCache::Facts facts = true_facts;
  for (auto& [name, own] : facts) own.digest = ~own.digest;
  cache.save(facts);
  CHECK(held() != truly_held);
  for (auto& [name, own] : facts) own.stamp = "earlier";
  cache.save(facts);
  CHECK(held() == truly_held);
  const fs::path file = fs::directory_iterator(directory / "cache/stretto")->path();
  fs::resize_file(file, fs::file_size(file) - 12);
  CHECK(held() == truly_held);

  // The list is not taken from the cache, so it does not depend on any folder's times.
  facts = true_facts;
  facts.erase(facts.begin());
  facts["cat/gone.jpg"] = {"1", 1};
  cache.save(facts);
  directory.write("pets/cat/new.jpg", numbered_photo(4));
  CHECK(data::image_folder(directory / "pets", Split::train)->size() == 4);

  const Messages messages;
  data::image_folder(directory / "pets", Split::train,
                     {.index_cache = directory.write("a file", "")});
  CHECK_MENTIONS(messages.text, "read through again");
}

TEST_CASE("a corrupt image stops the loader, or is skipped and counted") {
  const TempDir directory;
  write_photos(directory, "pets", 3);
  const std::string whole = image_bytes("large.jpg");
  directory.write("pets/train/cat/1.jpg", whole.substr(0, whole.size() - 400) + "\xFF\xD9");
  fs::create_symlink("nowhere", directory / "pets/train/dog/gone.jpg");
  const auto open = [&](bool skips) {
    return data::image_folder(directory / "pets", Split::train,
                              {.resize_size = 4,
                               .crop_size = 4,
                               .skip_corrupt = skips,
                               .index_cache = directory / "cache"});
  };
  CHECK_FAILS(labels_in(open(false)), "cat/1.jpg", "skip_corrupt");
  Messages messages;
  CHECK(labels_in(open(true)) == Integers{0, 0, 1, 1, 1});
  CHECK_MENTIONS(messages.text, "trying all 7", "skipped 2 of 7", "cat/1.jpg", "gone.jpg");

  messages.text.clear();
  File(directory / "pets/train/cat/1.jpg", "wb").write(whole);
  const data::DatasetPtr mended = open(true);
  File(directory / "pets/train/cat/2.jpg", "wb").write("spoilt");
  CHECK(labels_in(mended) == Integers{0, 0, 1, 1, 1, 1});
  CHECK_MENTIONS(messages.text, "skipped 1 of 7", "gone bad", "cat/2.jpg");
  CHECK(messages.text.find("trying all") == std::string::npos);
  CHECK(labels_in(open(true)) == Integers{0, 0, 1, 1, 1});
}

}  // namespace stretto::testing
