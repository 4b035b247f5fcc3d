#include "stretto/data/tokenizer.h"

#include "core/text.h"
#include "data/text/decoding.h"
#include "stretto/data/text.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/language.h"
#include "testing/varied_lines.h"

namespace stretto::testing {
namespace {

using data::WordPiece;

void write_folder(const TempDir& directory, const json& files) {
  for (const auto& [name, content] : files.items())
    directory.write(name, content.is_string() ? content.get<std::string>() : content.dump());
}

}  // namespace

TEST_CASE("token ids are Hugging Face's on 10,000 varied lines" *
          doctest::test_suite("published")) {
  const json golden = read_golden("tokens");
  const Strings lines = varied_lines(golden);
  for (const json& expected : golden["small"]) {
    INFO(expected["options"].dump());
    data::WordPieceOptions options;
    for (const Option& option : options.describe()) {
      if (expected["options"].contains(option.name()))
        option.set({expected["options"][option.name()].dump()});
    }
    const WordPiece tokenizer = WordPiece::load(golden_path("bert/vocabulary.txt"), options);
    CHECK(differing_lines(tokenizer, lines, expected["checksums"]) == Integers{});
  }
  const fs::path folder = environment("STRETTO_PRETRAINED_DIR");
  if (folder.empty()) return skip("STRETTO_PRETRAINED_DIR is not set");
  for (const auto& [name, checksums] : golden["published"].items())
    CHECK_MESSAGE(differing_lines(WordPiece::load(folder / name), lines, checksums) == Integers{},
                  name);
}

TEST_CASE("pairs are joined, truncated and padded as Hugging Face does it") {
  const json golden = read_golden("tokens");
  const WordPiece tokenizer =
      WordPiece::load(golden_path("bert/vocabulary.txt"), {.do_lower_case = true});
  const Messages messages;
  for (const json& expected : golden["pairs"]) {
    INFO(expected.dump());
    data::SampleRandom random(0);
    const data::Sample sample =
        data::unlabelled_text(data::texts({{expected["text"], expected["pair"]}}), tokenizer, 12)
            ->get(0, random);
    CHECK(sample.input.to_vector<int64_t>() == expected["input_ids"].get<Integers>());
    for (const char* key : {"attention_mask", "token_type_ids"})
      CHECK(sample.extras.at(key).to_vector<int64_t>() == expected[key].get<Integers>());
  }
}

TEST_CASE("a vocabulary reads the same however it was saved, and keeps its case") {
  const TempDir directory;
  const std::string specials = "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\n";
  const auto loaded = [&](const std::string& content) {
    return WordPiece::load(directory.write("vocab.txt", content));
  };
  const WordPiece uncased = loaded("\xEF\xBB\xBF" + specials + "play \r\n##ing\r\n\r\n");
  CHECK(uncased.size() == 7);
  CHECK(uncased.encode("Playing [MASK] plays") == Integers{5, 6, 4, 1});
  CHECK(uncased.decode({5, 6, 4}) == "playing [MASK]");
  CHECK(loaded(specials + "play\nPlay\n").encode("Play play") == Integers{6, 5});

  WordPiece(uncased.tokens(), {.do_lower_case = false}).save(directory / "saved");
  CHECK(WordPiece::load(directory / "saved").encode("Play play") == Integers{1, 5});

  CHECK_REFUSED(loaded("[PAD]\n[UNK]\nplay\n"), "vocab.txt", "[CLS]");
  CHECK_REFUSED(loaded(specials + "caf\xE9\n"), "vocab.txt:6", "UTF-8");
  CHECK_FAILS(uncased.encode("ab\xC3"), "UTF-8", "byte 2");
  CHECK_FAILS(uncased.decode({7}), "7", "outside");
}

TEST_CASE("a tokenizer's folder gives Hugging Face's ids, and so does what is saved of it") {
  const json golden = read_golden("tokenizer_folders");
  const auto ids_of = [&](const WordPiece& tokenizer) {
    json ids;
    for (const json& text : golden["texts"])
      ids.push_back(tokenizer.encode(text.get<std::string>()));
    return ids;
  };
  REQUIRE(golden["folders"].size() == 9);
  for (const auto& item : golden["folders"].items()) {
    INFO(item.key());
    const TempDir directory;
    CHECK(!WordPiece::is_in(directory.path()));
    write_folder(directory, item.value()["files"]);
    CHECK(WordPiece::is_in(directory.path()));
    const WordPiece tokenizer = WordPiece::load(directory.path());
    CHECK(ids_of(tokenizer) == item.value()["ids"]);

    write_folder(directory, golden["folders"]["saved today"]["files"]);  // Now stale.
    tokenizer.save(directory.path());
    const WordPiece again = WordPiece::load(directory.path());
    CHECK(ids_of(again) == item.value()["ids"]);
    CHECK(again.tokens() == tokenizer.tokens());
  }
}

TEST_CASE("a tokenizer keeps its model's greatest length, and whether it marks pairs") {
  const TempDir directory;
  const json folders = read_golden("tokenizer_folders")["folders"];
  write_folder(directory, folders["cased"]["files"]);
  CHECK(!WordPiece::load(directory.path()).model_max_length());
  write_folder(directory, folders["saved today"]["files"]);
  WordPiece::load(directory.path()).save(directory / "same");
  CHECK(WordPiece::load(directory / "same").model_max_length() == 64);
  WordPiece::load(directory.path()).save(directory / "other", 32);
  CHECK(WordPiece::load(directory / "other").model_max_length() == 32);

  directory.write("tokenizer_config.json", R"({"model_input_names": ["input_ids"]})");
  WordPiece::load(directory.path()).save(directory / "unmarked");
  data::SampleRandom random(0);
  const auto pairs = data::unlabelled_text(data::texts({{"the", "film"}}),
                                           WordPiece::load(directory / "unmarked"), 5);
  CHECK(pairs->get(0, random).extras.at("token_type_ids").to_vector<int64_t>() == Integers(5, 0));
}

TEST_CASE("a tokenizer that would give other ids is refused by name") {
  const json files = read_golden("tokenizer_folders")["folders"]["saved today"]["files"];
  const auto load_with = [&](const std::string& place, const json& value) {
    const TempDir directory;
    json changed = files;
    changed[json::json_pointer(place)] = value;
    write_folder(directory, changed);
    return WordPiece::load(directory.path());
  };
  const std::string settings = "/tokenizer_config.json/";
  CHECK_REFUSED(load_with(settings + "tokenizer_class", "RoFormerTokenizer"), "RoFormerTokenizer");
  CHECK_REFUSED(load_with(settings + "truncation_side", "left"), "truncation_side");
  CHECK_REFUSED(load_with(settings + "padding_side", "left"), "padding_side");
  CHECK_REFUSED(load_with(settings + "split_special_tokens", true), "split_special_tokens");
  CHECK_REFUSED(load_with(settings + "do_lower_case", "yes"), "is not a tokenizer's");
  CHECK_REFUSED(load_with("/tokenizer.json/model/type", "BPE"), "tokenizer.json", "BPE");
  CHECK_REFUSED(load_with("/tokenizer.json/model/continuing_subword_prefix", "@@"), "@@");
  CHECK_REFUSED(load_with("/tokenizer.json/model/vocab/the", 1 << 30), "'the'", "out of range");
  CHECK_REFUSED(load_with("/tokenizer.json/normalizer/type", "NFKC"), "normalizer", "NFKC");
  CHECK_REFUSED(load_with("/tokenizer.json/pre_tokenizer", nullptr), "pre_tokenizer");
  CHECK_REFUSED(load_with("/tokenizer.json/post_processor/pair/3/Sequence/type_id", 0), "$B:0");
  CHECK_REFUSED(load_with("/tokenizer.json", "{"), "tokenizer.json is not valid JSON");
}

TEST_CASE("a learned vocabulary spells its text, in whole words once there is room") {
  const std::string text = predictable_text(20);
  const data::DatasetPtr texts = data::texts({{text}});
  const WordPiece roomy = WordPiece::learn(*texts, 200);
  CHECK(roomy.encode("Red foxes sleep.").size() == 4);
  const WordPiece tight = WordPiece::learn(*texts, 48);
  CHECK(tight.size() == 48);
  CHECK(tight.decode(tight.encode("lazy dogs jump")) == "lazy dogs jump");
  CHECK(tight.encode(text).size() > roomy.encode(text).size());
  CHECK(WordPiece::learn(*texts, 48).tokens() == tight.tokens());
  CHECK_REFUSED(WordPiece::learn(*data::texts({{" "}}), 48), "no words");
}

TEST_CASE("a tokenizer turns texts into a batch that is as long as the longest") {
  const WordPiece tokenizer({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "fox"});
  const Batch batch = tokenizer({"red fox", "fox"});
  CHECK(batch.inputs.to_vector<int64_t>() == Integers{2, 5, 6, 3, 2, 6, 3, 0});
  CHECK(batch.extras.at("attention_mask").to_vector<int64_t>() == Integers{1, 1, 1, 1, 1, 1, 1, 0});
}

}  // namespace stretto::testing
