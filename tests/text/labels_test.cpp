#include "class_labels.h"

#include "core/check.h"
#include "core/text.h"
#include "stretto/data/text.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {
namespace {

/// The classes and the number of texts, for a table with a row for each label and then `more`.
std::string classes_from(const Strings& labels, const Strings& class_names = {},
                         const std::string& more = "") {
  const TempDir directory;
  std::string rows = "text,label\n";
  for (const std::string& label : labels) rows += fmt::format("some words,\"{}\"\n", label);
  const data::DatasetPtr texts = data::text_files(
      directory.write("a.csv", rows + more), Split::train,
      {.columns = {.has_labels = true}, .val_fraction = 0, .class_names = class_names});
  return fmt::format("{} in {}", join(texts->class_names(), " "), texts->size());
}

}  // namespace

TEST_CASE("one label is one class, however it is spelled") {
  CHECK(classes_from({"caf\u00E9", "cafe\u0301", "tea"}) == "café tea in 3");
  CHECK(classes_from({"1", "1.0", "+1", "10.00", "2,0", "２", "1.00e+01"}) == "1 2 10 in 7");
  CHECK(classes_from({"Sci/Tech", "Arts, Crafts", "C++", "A+", "none"}) ==
        "A+ Arts, Crafts C++ Sci/Tech none in 5");
}

TEST_CASE("a missing label is no class") {
  CHECK(classes_from({"a", "", "NaN", "#N/A", "null", "<NA>", "#DIV/0!", "b"}) == "a b in 2");
  CHECK(classes_from({"0", "1", "-1", "None", "NA", "-100"}) == "0 1 in 2");
  CHECK(classes_from({"0", "1", "2", "-1", "-1"}) == "0 1 2 in 3");
  CHECK(classes_from({"-1", "1"}) == "-1 1 in 2");
  CHECK(classes_from({"-2", "-1", "0", "1"}) == "-2 -1 0 1 in 4");
  CHECK_REFUSED(classes_from({"-1.0", "0", "1", "-1"}), "a.csv:2", "class_names=[-1,0,1]");
  CHECK_REFUSED(classes_from({"", "NaN"}), "no text has a label");
}

TEST_CASE("an ambiguous label is refused with its line") {
  CHECK_REFUSED(classes_from({"good", "bad", "Good", "good"}), "a.csv:4: the label 'Good'",
                "'good'");
  CHECK_REFUSED(classes_from({"very good", "very_good"}), "looks like");
  CHECK_REFUSED(classes_from({"1", "01"}), "looks like");
  CHECK_REFUSED(classes_from({"good", "good."}), "looks like");
  CHECK_REFUSED(classes_from({"0", "1", "about 1"}), "a.csv:4", "no number");
  CHECK_REFUSED(classes_from({"EU", "NA"}), "a.csv:3", "a class or a missing value");
  CHECK_REFUSED(classes_from({"a", "b", "Total"}), "a.csv:4", "a total");
  CHECK_REFUSED(classes_from({"0", "1"}, {}, "Total:,2\n"), "a.csv:4", "a total");
}

TEST_CASE("scores and joined labels are refused with the cause") {
  CHECK_REFUSED(classes_from({"1", "1.037", "NaN"}), "a.csv:3", "'1.037'", "regression");
  CHECK_REFUSED(classes_from({"1", "1,037"}), "regression");
  Strings prices(30);
  for (size_t i = 0; i < prices.size(); ++i) prices[i] = std::to_string(100 + 7 * i);
  CHECK_REFUSED(classes_from(prices), "30 different values", "regression");
  for (const char* joined : {"bug|login", "bug; other", "login, bug", "bug/login", "[bug, login]"})
    CHECK_REFUSED(classes_from({"bug", "login", joined}), "a.csv:4", "multi_label");
  CHECK_REFUSED(classes_from({"2", "2 17"}), "multi_label");
}

TEST_CASE("class_names is believed, and labels are matched to it by name") {
  const Strings odd{"NaN", "good", "Good", "1", "1.0", "0.5", "a|good", "-1", "Total"};
  CHECK(classes_from(odd, odd) == join(odd, " ") + " in 9");
  CHECK(classes_from({"1.0", "0", "-1", "-1", "NaN"}, {"1", "0"}) == "1 0 in 2");

  const data::WordPiece tokenizer({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"});
  const auto dataset = data::labelled_text(data::texts({{"a", "", "caf\u00E9"}}), tokenizer,
                                           {.class_names = {"tea", "cafe\u0301"}});
  data::SampleRandom random(0);
  CHECK(dataset->get(0, random).target.item<int64_t>() == 1);
}

TEST_CASE("thousands of classes are described in a line") {
  Strings names(5000);
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
  const std::string line = data::describe_classes(names, {{"0", 3}, {"4999", 7}});
  CHECK_MENTIONS(line, "5000 classes: 0 (3), 1 (0)", "and 4970 more (0 to 7 each)");
  CHECK(line.size() < 400);
}

}  // namespace stretto::testing
