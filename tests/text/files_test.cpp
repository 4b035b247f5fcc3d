#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "stretto/data/mds.h"
#include "stretto/data/text.h"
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
      {"a.json", R"([{"text": "Café, \"fine\"; yes", "label": "good"}, {"text": "unsorted"},)"
                 R"( {"label": "bad", "text": "two\nlines 😀", "more": [{}]}])"},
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
  CHECK(examples_of("a.csv", "text,label\na 5\" nail,1\n\"\"\"b\"\"\",0") ==
        Strings{"a 5\" nail||1", "\"b\"||0"});
  for (const char* content : {R"({"text": "a", "label": NaN})"
                              "\n"
                              R"({"text": "\" NaN", "label": 1})",
                              R"([{"text": "a", "label": NaN}, {"text": "\" NaN", "label": 1}])"})
    CHECK(examples_of("a.json", content) == Strings{"\" NaN||1"});
  CHECK(examples_of("a.jsonl", R"({"sentence": "a", "label": 1.0})") == Strings{"a||1"});
}

TEST_CASE("a faulty labelled file is refused with its line and its cause") {
  const std::string start = "text,label\n\"two\nlines\",a\n";
  CHECK_REFUSED(examples_of("a.csv", start + "caf\xE9,b\n"), "a.csv:4", "0xE9", "UTF-8",
                "encoding=windows-1252");
  CHECK_REFUSED(examples_of("a.csv", start + "\"Go,\" he said,b\n"), "a.csv:4", "closing quote");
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
  CHECK_REFUSED(examples_of("a.jsonl", line + R"({"text": "b", "label": [0, 1]})"), "a.jsonl:2",
                "multi_label");
  CHECK_REFUSED(examples_of("a.json", "[\n" + line + line), "a.json:3", "not valid JSON");
  CHECK_REFUSED(examples_of("a.json", "[\n\"a\"]"), "a.json:2", "an object for each text");
  CHECK_REFUSED(examples_of("a.json", R"([{"text": "a", "stars": 1}])"), "'stars'", "label_column");
  CHECK_REFUSED(examples_of("a.jsonl", line + R"({"text": "b")"), "a.jsonl:2", "valid JSON");

  const TempDir directory;
  fs::resize_file(directory.write("huge.txt", ""), (int64_t{1} << 30) + 1);
  CHECK_REFUSED(data::text_files(directory / "huge.txt", Split::train), "more than 1 GiB");
}

TEST_CASE("text is decoded by its byte-order mark or as it is told, and never by a guess") {
  const TempDir directory;
  const auto read = [&](const std::string& bytes, const std::string& encoding) {
    return examples_in(data::text_files(directory.write("a.txt", bytes), Split::train,
                                        {.val_fraction = 0, .encoding = encoding}));
  };
  CHECK(read("caf\xE9 \x80", "windows-1252") == Strings{"café €||"});
  CHECK(read("\x94\x4C", "shift_jis") == Strings{"猫||"});
  CHECK(read("\uFEFFcafé", "windows-1252") == Strings{"café||"});
  CHECK(read(as_utf16(u"tea", false), "utf-16le") == Strings{"tea||"});
  CHECK_REFUSED(read(as_utf16(u"tea", false), "utf-8"), "encoding=utf-16le");
  CHECK_REFUSED(read("tea", "runes"), "cannot decode 'runes'");

  // With lines of five bytes, letters and line breaks straddle the pieces that it is read in.
  std::string lines;
  for (int i = 0; i < 70'000; ++i) lines += "€\r\n";
  CHECK(read(lines, "utf-8") == Strings(70'000, "€||"));
  CHECK_REFUSED(read(lines + "\xFF", "utf-8"), "a.txt:70001");
}

TEST_CASE("opening texts says what was read and what was left out") {
  const Messages messages;
  CHECK(
      examples_of("a.csv", "id,text,label\n1,a,good\n2,,good\n3,b,bad\n4,c,\n5,d,good\n").size() ==
      3);
  CHECK_MENTIONS(messages.text, "without a text are left out, 1 in all", "a.csv:3",
                 "without a label are left out, 1 in all", "a.csv:5", "3 texts for training",
                 "text from 'text', label from 'label'; unused columns: 'id'",
                 "2 classes: bad (1), good (2)");
}

TEST_CASE("a table without labels gives its rows, each named by its line") {
  const TempDir directory;
  const auto texts =
      data::text_files(directory.write("test.csv", "text,label\n\"a\nb\",\nc,0.5\nc,\n"),
                       Split::test, {.val_fraction = 0});
  CHECK(examples_in(texts) == Strings{"a\nb||", "c||", "c||"});
  CHECK(texts->name_of(1).ends_with("test.csv:4"));
}

TEST_CASE("the held-out texts have every class") {
  const TempDir directory;
  std::string rows = "text,label\nalone,99\n";
  for (int i = 0; i < 60; ++i) rows += fmt::format("text {},{}\n", i, i < 20 ? i / 2 : 10);
  data::TextFileOptions options{.columns = {.has_labels = true}};
  const auto labels_in = [&](Split split) {
    std::set<std::string> labels;
    for (const std::string& one :
         examples_in(data::text_files(directory.write("a.csv", rows), split, options)))
      labels.insert(one.substr(one.rfind('|') + 1));
    return labels;
  };
  CHECK(labels_in(Split::train).size() == 12);
  CHECK(labels_in(Split::test).size() == 11);
  options.stratify = false;
  CHECK(
      examples_in(data::text_files(directory / "a.csv", Split::test, options)) ==
      Strings{"text 0||0", "text 8||4", "text 14||7", "text 42||10", "text 52||10", "text 57||10"});
}

TEST_CASE("files are splits by the words in their names, and a test file is never trained on") {
  const auto splits_of = [](const Strings& names, data::SplitNames rule = data::SplitNames::words) {
    const TempDir directory;
    for (const std::string& name : names)
      directory.write(name, name.ends_with(".csv") ? "text\n" + name : name);
    Strings sides;
    for (const Split split : {Split::train, Split::test}) {
      std::string side =
          join(examples_in(data::text_files(directory.path(), split,
                                            {.val_fraction = 0, .split_names = rule})),
               " ");
      std::erase(side, '|');
      sides.push_back(side);
    }
    return join(sides, " / ");
  };
  CHECK(splits_of({"reviews_test.csv", "reviews_train.csv"}) ==
        "reviews_train.csv / reviews_test.csv");
  CHECK(splits_of({"Test2019.csv", "Train2019.csv", "Val2019.csv"}) ==
        "Train2019.csv / Val2019.csv");
  CHECK(splits_of({"a.csv", "b.csv", "c.csv", "finalTest.csv"}) ==
        "a.csv b.csv c.csv / finalTest.csv");
  CHECK(splits_of({"testset/a.txt", "training_set/b.txt"}) == "training_set/b.txt / testset/a.txt");
  CHECK(splits_of({"a/test.csv", "a/train.csv", "b/train.csv"}) ==
        "a/train.csv b/train.csv / a/test.csv");
  CHECK(splits_of({"unit_test_test.csv", "unit_test_train.csv"})
            .starts_with("unit_test_train.csv /"));
  CHECK(splits_of({"contest.txt", "night_train.txt"}).starts_with("contest.txt night_train.txt /"));
  CHECK(splits_of({"spam.csv", "valid_mail.csv"}).starts_with("spam.csv valid_mail.csv /"));
  CHECK(splits_of({"a_test.csv", "a_train.csv"}, data::SplitNames::exact)
            .starts_with("a_test.csv a_train.csv /"));
  CHECK_REFUSED(splits_of({"test.csv"}), "only test.csv", "give it as datadir");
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
  directory.write("set/train/d.txt", as_utf16(u"fourth", false));
  CHECK_REFUSED(data::text_files(directory / "set", Split::train), "d.txt", "encoding=utf-16le");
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
