#include "stretto/autograd/ops.h"
#include "stretto/data/text.h"
#include "testing/checks.h"
#include "testing/language.h"

namespace stretto::testing {
namespace {

/// "a" has the id 5, and "z" 30.
data::WordPiece letter_tokenizer() {
  Strings tokens{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
  for (char letter = 'a'; letter <= 'z'; ++letter) tokens.emplace_back(1, letter);
  return data::WordPiece(tokens);
}

Batch whole_epoch(const data::DatasetPtr& dataset, int64_t epoch = 0, int64_t seed = 0,
                  int workers = 0) {
  return data::loader(dataset,
                      {.batch_size = dataset->size(), .num_workers = workers, .seed = seed})
      ->batch(epoch, 0);
}

Integers unmasked_ids(const data::DatasetPtr& dataset) {
  const Batch batch = whole_epoch(dataset);
  return where(batch.targets == -100, batch.inputs, batch.targets).to_vector<int64_t>();
}

}  // namespace

TEST_CASE("masking has BERT's shares, and depends on the seed, the epoch and the sample alone") {
  const std::vector texts(2000, data::Text{"a b c d e f g h i j k l m n o p q r s t u v w x y z"});
  const auto dataset = data::masked_text(data::texts(texts), letter_tokenizer(),
                                         {.max_seq_len = 32, .mlm_probability = 0.3});
  const Batch batch = whole_epoch(dataset);
  const Tensor chosen = batch.targets != -100;
  const auto share = [&](const Tensor& which) {
    return sum(logical_and(chosen, which)).item() / sum(chosen).item();
  };
  CHECK(std::abs(sum(chosen).item() / (2000 * 26) - 0.3) < 0.01);
  CHECK(std::abs(share(batch.inputs == 4) - (0.8 + 0.1 / 31)) < 0.01);
  CHECK(std::abs(share(batch.inputs == batch.targets) - (0.1 + 0.1 / 31)) < 0.01);
  CHECK(share(batch.targets < 5) == 0);

  const auto is_same = [&](const Batch& other) {
    return all(other.inputs == batch.inputs).item<bool>();
  };
  CHECK(is_same(whole_epoch(dataset, 0, 0, 2)));
  CHECK(!is_same(whole_epoch(dataset, 1)));
  CHECK(!is_same(whole_epoch(dataset, 0, 1)));
}

TEST_CASE("running text fills the rows, and other texts get one each") {
  const auto rows = [](bool is_running, std::optional<bool> concatenate) {
    return unmasked_ids(
        data::masked_text(data::texts({{.text = "a b", .is_running = is_running},
                                       {.text = "c d e", .is_running = is_running}}),
                          letter_tokenizer(), {.max_seq_len = 6, .concatenate = concatenate}));
  };
  CHECK(rows(true, {}) == Integers{2, 5, 6, 7, 8, 3, 2, 9, 3, 0, 0, 0});
  CHECK(rows(false, {}) == Integers{2, 5, 6, 3, 0, 0, 2, 7, 8, 9, 3, 0});
  CHECK(rows(false, true) == Integers{2, 5, 6, 3, 7, 3, 2, 8, 9, 3, 0, 0});
}

TEST_CASE("labels become classes, and over-long texts are truncated and counted") {
  const Messages messages;
  const auto texts = data::texts({{"a", "", "10"}, {"a b c", "", "9"}, {"a b c d", "", "10"}});
  const auto dataset = data::labelled_text(texts, letter_tokenizer(), {.max_seq_len = 4});
  CHECK_MENTIONS(messages.text, "2 of 3 texts", "max_seq_len = 4", "text 2");
  CHECK(dataset->class_names() == Strings{"9", "10"});
  CHECK(whole_epoch(dataset).targets.to_vector<int64_t>() == Integers{1, 0, 1});
  CHECK(select(whole_epoch(dataset).inputs, 0, 2).to_vector<int64_t>() == Integers{2, 5, 6, 3});
  CHECK_REFUSED(data::labelled_text(texts, letter_tokenizer(), {.class_names = {"9", "8"}}),
                "text 1", "'10' is not among the classes");
}

}  // namespace stretto::testing
