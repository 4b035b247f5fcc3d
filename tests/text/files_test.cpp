#include <algorithm>

#include "stretto/data/mds.h"
#include "stretto/data/text.h"
#include "support/text.h"
#include "testing/checks.h"
#include "testing/files.h"
#include "testing/language.h"

namespace stretto::testing {
namespace {

/// Each as "text|pair|label".
Strings examples_in(const data::DatasetPtr& texts) {
  Strings examples;
  data::SampleRandom random(0);
  for (int64_t i = 0; i < texts->size(); ++i) {
    const auto text = std::any_cast<data::Text>(texts->get(i, random).custom);
    examples.push_back(join({text.text, text.pair, text.label}, "|"));
  }
  return examples;
}

Strings examples_of(const std::string& name, const std::string& content,
                    data::TextColumns columns = {}) {
  const TempDir directory;
  columns.has_labels = true;
  return examples_in(data::text_files(directory.write(name, content), Split::train,
                                      {.columns = columns, .val_fraction = 0}));
}

std::string as_utf16(const std::u16string& text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(is_big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(is_big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

}  // namespace

TEST_CASE("a labelled file gives the same examples however it was saved") {
  const Strings clean{"Café, \"fine\"; yes||good", "two\nlines 😀||bad"};
  const std::string rows = "\"Café, \"\"fine\"\"; yes\",good\n\"two\nlines 😀\",bad\n";
  const std::u16string wide =
      u"text\tlabel\r\n\"Café, \"\"fine\"\"; yes\"\tgood\r\n\"two\nlines 😀\"\tbad\r\n";
  const std::vector<std::pair<std::string, std::string>> files{
      {"a.csv", "text,label\n" + rows},
      {"A.CSV", "\xEF\xBB\xBF Text ,LABEL\n" + rows + "\n\n"},
      {"a.csv", "Reviews of 2024,,\n,,\nText,Label,\n,,\n" + rows + ",,\n"},
      {"a.csv", "text,label\r\n\"Café, \"\"fine\"\"; yes\",good\r\n\"two\r\nlines 😀\",bad"},
      {"a.csv", "text,label\r\"Café, \"\"fine\"\"; yes\",good \r\"two\rlines 😀\", bad\r"},
      {"a.csv",
       "sep=;\nid;label;text\n1;good;\"Café, \"\"fine\"\"; yes\"\n2;bad;\"two\nlines 😀\"\n"},
      {"a.txt", as_utf16(u"\uFEFF" + wide, false)},
      {"a.tsv", as_utf16(u"\uFEFF" + wide, true)},
      {"a.csv", as_utf16(wide, false)},
      {"a.jsonl", R"({"text": "Caf\u00e9, \"fine\"; yes", "label": "good"})"
                  "\r\n\r\n"
                  R"({"Label": "bad", "Text": "two\nlines 😀", "more": [1]})"}};
  for (const auto& [name, content] : files) {
    INFO(in_quotes(content));
    CHECK(examples_of(name, content) == clean);
  }
}

TEST_CASE("columns are found by their usual names, or by those given") {
  CHECK(examples_of("a.tsv", "premise\thypothesis\tlabel\n\"Go,\" he said\tb\t1\n\"open\td\t0\n") ==
        Strings{"\"Go,\" he said|b|1", "\"open|d|0"});
  CHECK(examples_of("a.csv", "Review Body,Stars,text\na,5,b\n",
                    {.text_column = "review_body", .label_column = "stars"}) == Strings{"a||5"});
  CHECK(examples_of("a.jsonl", R"({"sentence": "a", "label": 1.0})") == Strings{"a||1"});
}

TEST_CASE("a faulty labelled file is refused with its line and its cause") {
  const std::string start = "text,label\n\"two\nlines\",a\n";
  CHECK_REFUSED(examples_of("a.csv", start + "caf\xE9,b\n"), "a.csv:4", "0xE9", "UTF-8");
  CHECK_REFUSED(examples_of("a.csv", start + "no label,\n"), "a.csv:4", "'no label' has no label");
  CHECK_REFUSED(examples_of("a.csv", start + "one, two,b\n"), "a.csv:4", "3 fields", "quotes");
  CHECK_REFUSED(examples_of("a.csv", "text,label,notes\na,good,\nGood, but late,bad,\n"), "a.csv:3",
                "4 fields");
  CHECK_REFUSED(examples_of("a.csv", start + "\"open,b\n"), "a.csv:4", "never closed");
  CHECK_REFUSED(examples_of("a.csv", "text,stars\na,1\n"), "a.csv:1", "'stars'", "label_column");
  CHECK_REFUSED(examples_of("a.csv", "text,label,Label\na,1,2\n"), "2 columns are named");
  CHECK_REFUSED(examples_of("a.csv", "text,label\n"), "no text in");
  CHECK_REFUSED(examples_of("a.csv", ""), "a.csv is empty");
  CHECK_REFUSED(examples_of("a.xlsx", "PK\x03\x04..."), "workbook", "save it as CSV");
  CHECK_REFUSED(examples_of("a.csv", "\xFF\xFEt"), "UTF-16", "cut short");
  const std::string line = R"({"text": "a", "label": 0})"
                           "\n";
  CHECK_REFUSED(examples_of("a.jsonl", line + R"({"text": "b", "label": null})"), "a.jsonl:2",
                "no label");
  CHECK_REFUSED(examples_of("a.jsonl", line + R"({"text": "b")"), "a.jsonl:2", "valid JSON");

  const TempDir directory;
  fs::resize_file(directory.write("huge.txt", ""), (int64_t{1} << 30) + 1);
  CHECK_REFUSED(data::text_files(directory / "huge.txt", Split::train), "more than 1 GiB");
}

TEST_CASE("what is left out or looks like a slip is reported") {
  const Messages messages;
  CHECK(examples_of("a.csv", "text,label\na,Good\n,good\nb,good\n").size() == 2);
  CHECK_MENTIONS(messages.text, "without a text", "a.csv:3", "'Good' and 'good'");
}

TEST_CASE("texts are held out by their content, unless files name the splits") {
  const TempDir directory;
  const data::TextFileOptions options{.columns = {.has_labels = true}, .val_fraction = 0.25};
  const std::string reviews = labelled_reviews(40);
  const std::string file = directory.write("reviews.csv", reviews + reviews);
  const Strings held = examples_in(data::text_files(file, Split::test, options));
  const Strings kept = examples_in(data::text_files(file, Split::train, options));
  CHECK((held.size() == 20 && kept.size() == 60));
  CHECK(std::ranges::find_first_of(held, kept) == held.end());
  CHECK(data::text_files(file, Split::test, options)->class_names() == Strings{"asleep", "awake"});

  directory.write("set/train/b.txt", "second\n");
  directory.write("set/train/a.txt", "first\n\n");
  directory.write("set/train/.DS_Store", "hidden");
  directory.write("set/train/c.png", std::string("\x89PNG\r\n\x1A\n\0\0\0\rIHDR", 16));
  directory.write("set/dev.txt", "third");
  const Messages messages;
  CHECK(examples_in(data::text_files(directory / "set", Split::train)) ==
        Strings{"first||", "second||"});
  CHECK_MENTIONS(messages.text, "c.png (not text)");
  CHECK(examples_in(data::text_files(directory / "set", Split::test)) == Strings{"third||"});
}

TEST_CASE("texts stream from MDS shards") {
  const TempDir directory;
  data::MDSWriter writer(
      {.out = directory / "shards", .columns = {{"Text", "str"}, {"label", "int"}}});
  writer.write({{"Text", "café"}, {"label", 1}});
  writer.write({{"Text", "tea"}, {"label", 0}});
  writer.finish();
  const data::StreamingOptions source{.local = directory / "shards"};
  CHECK(examples_in(data::mds_texts(source, {.has_labels = true})) == Strings{"café||1", "tea||0"});
  CHECK_REFUSED(examples_in(data::mds_texts(source, {.text_column = "body"})), "'body'", "'Text'");
}

}  // namespace stretto::testing
