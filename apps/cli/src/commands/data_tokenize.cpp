#include "commands/data.h"
#include "commands/signals.h"
#include "core/check.h"
#include "core/files.h"
#include "data/text/packing.h"
#include "io/uri.h"
#include "stretto/runtime/factories.h"
#include "stretto/tasks/model_folder.h"

namespace stretto::recipes::commands {

std::string tokenize_data(const TokenizeArguments& arguments) {
  const tasks::ModelFolder folder(arguments.model);
  const data::TokenizerPtr tokenizer = folder.tokenizer();
  require<UsageError>(tokenizer != nullptr, "{} has no tokenizer", folder.name());
  std::error_code ignored;
  const bool is_sharded =
      std::filesystem::exists(expand_home(arguments.source) / "index.json", ignored);
  data::require_path("the source", arguments.source);
  const data::DatasetPtr texts =
      is_sharded ? data::mds_texts({.local = arguments.source})
                 : data::documents(arguments.source,
                                   arguments.split == "train" ? Split::train : Split::test,
                                   {.val_fraction = arguments.val_fraction});

  SignalWatch signals;  // So that the writer can take back its shards.
  signals.start();
  data::MDSWriter writer(
      {.out = arguments.out, .columns = {{data::tokens_column, "ndarray:int32"}}});
  Tally tally("tokenizing", "texts", texts->size());
  std::vector<int32_t> row;
  int64_t rows = 0;
  data::for_each_packed_text(*texts, *tokenizer, [&](std::span<const int64_t> ids) {
    if (SignalWatch::received() != 0) throw Interrupted(SignalWatch::received());
    for (const int64_t id : ids) {
      row.push_back(static_cast<int32_t>(id));
      if (std::ssize(row) <= arguments.max_seq_len) continue;
      writer.write({{data::tokens_column, tensor(row)}});
      ++rows;
      row = {row.back()};  // The last target is the next row's first input.
    }
    tally.advance();
  });
  require<UsageError>(rows > 0, "{} has too little text for a row of {} tokens", arguments.source,
                      arguments.max_seq_len);
  writer.finish();
  return inspect_data(arguments.out);
}

}  // namespace stretto::recipes::commands
