#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "stretto/data/splits.h"
#include "stretto/data/streaming.h"
#include "stretto/data/tokenizer.h"

#pragma GCC visibility push(default)

// Text comes in two steps: a dataset of `Text`, and then one of tokens that is made from it.
namespace stretto::data {

inline constexpr char item_mark = '\x1F';

/// What the label of a row is.
enum class LabelKind : uint8_t {
  one_class,
  classes,  ///< Any number of them, which become a float32 flag for each class.
  numbers,  ///< They become float32 [numbers].
  tags,     ///< One for each word.
};

/// The `custom` of each sample in a dataset of texts.
struct Text {
  std::string text{};
  std::string pair{};  ///< A second text, as for entailment; usually empty.
  /// Empty if there is none. In a list of labels, or of tagged words, `item_mark` starts each.
  std::string label{};
  bool is_running = false;  ///< It is a line of plain text, which the next goes on from.
};

/// Its `class_names` are the labels that occur, in order: by value if all are numbers.
DatasetPtr texts(std::vector<Text> texts);
/// One sample of any dataset of texts.
Text text_at(const Dataset& texts, int64_t index);

/// Names are matched whatever their case. `describe` lists those that are tried by default.
struct TextColumns {
  std::string text_column{};
  std::string pair_column{};
  std::string label_column{};
  bool has_labels = false;  ///< Rows without one are then left out; else none is read.
  LabelKind label_kind = LabelKind::one_class;
  /// In place of `label_column`: one for each class, with 1 or 0; or one for each number.
  std::vector<std::string> label_columns{};
  std::string label_delimiter{};  ///< Between classes in one cell; by default any of | ; and ,
  bool names_images = false;      ///< Each text is the name of an image file.
  bool needs_pair = false;

  std::vector<Option> describe();
};

enum class TextFormat : uint8_t { automatic, plain, jsonl, csv, tsv, conll };
std::vector<std::string> enum_names(TextFormat);

struct TextFileOptions {
  TextColumns columns{};
  TextFormat format = TextFormat::automatic;
  double val_fraction = 0.1;
  bool stratify = true;
  SplitNames split_names = SplitNames::words;
  std::string encoding = "utf-8";
  /// Labels that are classes, however they look. With any, no label is refused as doubtful. Recipes
  /// fill it from `LabelledTextOptions::class_names`, so `describe` leaves it out.
  std::vector<std::string> class_names{};

  std::vector<Option> describe();
};

/// Reads a file of up to 1 GiB, or a folder of them, into memory. Files or folders with "train"
/// and "val" (or else "test") in their names are the splits. Without one for evaluation,
/// `val_fraction` of each class is held out. A text's `name_of` is its file and line.
DatasetPtr text_files(const std::filesystem::path& path, Split split,
                      const TextFileOptions& options = {});

DatasetPtr mds_texts(const StreamingOptions& source, const TextColumns& columns = {});

// These give int64 token ids [max_seq_len], with the tokenizer's special tokens around each text,
// and the extras "attention_mask" and "token_type_ids". Longer texts are truncated, and a warning
// counts them.

struct MaskedTextOptions {
  int64_t max_seq_len = 128;
  double mlm_probability = 0.15;
  std::optional<bool> concatenate{};

  std::vector<Option> describe();
};

/// Chooses tokens by the seed, the epoch and the sample, and at least one. Of those, 80% become
/// [MASK] and 10% a random token. The targets are what they were, and -100 for the others.
DatasetPtr masked_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                       const MaskedTextOptions& options = {});

struct LabelledTextOptions {
  int64_t max_seq_len = 128;
  /// By default those of the texts. If they name none, the labels must be 0, 1, 2 and so on.
  std::vector<std::string> class_names{};
  LabelKind label_kind = LabelKind::one_class;  ///< As the texts were read.

  std::vector<Option> describe();
};

/// With tags, the targets are [max_seq_len]: each word's at its first token, and -100 elsewhere.
DatasetPtr labelled_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                         const LabelledTextOptions& options = {});

/// For embeddings: each text's pair is in the extras "pair_ids" and "pair_attention_mask". The
/// target is a number that equal pairs share.
DatasetPtr text_pairs(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                      int64_t max_seq_len = 128);

/// As `text_files`, but plain text keeps its white space, and comes in passages of many lines.
DatasetPtr documents(const std::filesystem::path& path, Split split,
                     const TextFileOptions& options = {});

struct PackedTextOptions {
  int64_t max_seq_len = 1024;

  std::vector<Option> describe();
};

/// For a language model: all the texts one after another, each with the token that ends a text,
/// cut into full rows. The targets are the next tokens. It tokenizes once, and holds 4 bytes a
/// token.
DatasetPtr packed_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                       const PackedTextOptions& options = {});
/// The same rows from the column "tokens" of MDS shards, as `stretto data tokenize` writes them.
DatasetPtr mds_tokens(const StreamingOptions& source, const PackedTextOptions& options = {});

/// The `custom` of a sample of a quiet `unlabelled_text` that has lost its end.
struct Truncated {};

/// With no targets, for prediction. `is_quiet` leaves it to the caller to count truncated texts.
DatasetPtr unlabelled_text(const DatasetPtr& texts, const TokenizerPtr& tokenizer,
                           int64_t max_seq_len = 128, bool is_quiet = false);

}  // namespace stretto::data

#pragma GCC visibility pop
