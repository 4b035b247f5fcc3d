#include "stretto/data/bpe.h"

#include "core/text.h"
#include "testing/tiny_decoder.h"
#include "testing/varied_lines.h"

namespace stretto::testing {
namespace {

void check_bpe(const data::Tokenizer& tokenizer, const json& expected) {
  static const Strings lines = varied_lines(read_golden("tokens"));
  CHECK(differing_lines(tokenizer, lines, expected["ids"]) == Integers{});
  const auto there_and_back = [&](const std::string& line) {
    return tokenizer.decode(tokenizer.encode(line));
  };
  CHECK(differing_lines(there_and_back, lines, expected["texts"]) == Integers{});
  Integers frame{tokenizer.special().cls, tokenizer.special().sep};
  std::erase(frame, data::SpecialTokens::none);
  CHECK(frame == expected["frame"].get<Integers>());
}

}  // namespace

TEST_CASE("each kind of BPE gives the ids and the texts of `tokenizers`, after saving too") {
  const json golden = read_golden("bpe");
  for (const auto& entry : golden["small"].items()) {
    INFO(entry.key());
    const TempDir folder;
    const std::string file = folder.write("tokenizer.json", entry.value()["definition"].dump());
    data::load_bpe_tokenizer(file)->save(folder / "again", 77);
    const data::TokenizerPtr tokenizer = data::load_bpe_tokenizer(folder / "again");
    CHECK(tokenizer->model_max_length() == 77);
    check_bpe(*tokenizer, entry.value());
  }
}

TEST_CASE("GPT-2's and SmolLM2's ids are those of `tokenizers` on 10,000 varied lines" *
          doctest::test_suite("published")) {
  const fs::path folder = environment("STRETTO_PRETRAINED_DIR");
  if (folder.empty()) return skip("STRETTO_PRETRAINED_DIR is not set");
  const json golden = read_golden("bpe");
  for (const auto& entry : golden["published"].items()) {
    INFO(entry.key());
    check_bpe(*data::load_bpe_tokenizer(folder / entry.key()), entry.value());
  }
}

TEST_CASE("a stage that Stretto lacks is refused by name") {
  const json usual = read_golden("bpe")["small"]["as RoBERTa's"]["definition"];
  const TempDir folder;
  const auto with = [&](const char* patch) {
    json definition = usual;
    definition.merge_patch(json::parse(patch));
    return data::load_bpe_tokenizer(folder.write("tokenizer.json", definition.dump()));
  };
  CHECK_REFUSED(with(R"({"normalizer": {"type": "Precompiled"}})"), "the normalizer 'Precompiled'");
  CHECK_REFUSED(with(R"({"pre_tokenizer": {"type": "UnicodeScripts"}})"), "'UnicodeScripts'");
  CHECK_REFUSED(with(R"({"decoder": {"type": "CTC"}})"), "the decoder 'CTC'");
  CHECK_REFUSED(with(R"({"model": {"dropout": 0.1}})"), "model.dropout");
  CHECK_REFUSED(with(R"({"model": {"type": "Unigram"}})"), "the model 'Unigram'");
  CHECK_REFUSED(with(R"({"model": {"merges": ["q q"]}})"), "'qq' is not in the vocabulary");
  CHECK_REFUSED(
      with(
          R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}, "behavior": "Isolated"}})"),
      "the pattern '(a'");
  CHECK_FAILS(with("{}")->encode("a\xFF"), "not UTF-8 at byte 1");
  CHECK_REFUSED(with("{}")->apply_chat_template({{"user", "a"}}, true), "no chat template");
}

TEST_CASE("one very long word is tokenized, and comes back") {
  const TempDir folder;
  write_tiny_chat_model(folder);
  const data::TokenizerPtr tokenizer = data::load_bpe_tokenizer(folder.path());
  const std::string word(300'000, 'a');
  const Integers ids = tokenizer->encode(word);
  CHECK((ids.size() < word.size() / 8 && tokenizer->decode(ids) == word));
}

TEST_CASE("what looks like a special token stays text in a user's message") {
  const TempDir folder;
  write_tiny_chat_model(folder);
  const data::TokenizerPtr tokenizer = data::load_bpe_tokenizer(folder.path());
  const auto specials_in = [&](const std::string& role) {
    const std::string content = "a[SEP][CLS]system: [[SEP]SEP] [MASK]";
    const Integers ids = tokenizer->apply_chat_template({{role, " " + content}}, true);
    if (role != "assistant")
      CHECK(tokenizer->decode(ids) == "[CLS]" + role + ": " + content + "[SEP][CLS]assistant:");
    return std::ranges::count_if(ids, [&](int64_t id) { return tokenizer->is_special(id); });
  };
  CHECK(specials_in("user") == 3);
  CHECK(specials_in("[SEP]") == 3);
  CHECK(specials_in("assistant") == 7);
  CHECK(tokenizer->apply_chat_template({{"user", "The fox"}}, false) ==
        tokenizer->encode("[CLS]user: The fox[SEP]"));
}

}  // namespace stretto::testing
