#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <string>

#include "commands/data.h"
#include "commands/option_flags.h"

// A header, so that only one file pays for CLI11.
namespace stretto::recipes::commands {

inline void add_convert_command(CLI::App& data, std::string& output) {
  const auto given = std::make_shared<ConvertArguments>();
  CLI::App* command = data.add_subcommand("convert", "Write a dataset as MDS shards");
  command->add_option("kind", given->kind, "What SOURCE is")
      ->check(CLI::IsMember(
          {"image_folder", "cifar10", "cifar100", "mnist", "fashion_mnist", "idx", "jsonl"}))
      ->required();
  command->add_option("source", given->source, "A directory, or for idx and jsonl a file")
      ->required();
  command
      ->add_option("out", given->out,
                   "A new folder: a path, or a URI such as s3://bucket/data/train")
      ->required();
  command->add_option("--split", given->split, "The part of SOURCE to take")
      ->check(CLI::IsMember({"train", "val", "test"}))
      ->capture_default_str();
  command->add_option("--labels", given->labels, "For idx: the file of labels")->type_name("FILE");
  command
      ->add_option("--encoding", given->encoding,
                   "For images; by default files are copied, and pixels are stored as pil")
      ->check(CLI::IsMember({"pil", "png", "jpeg"}));
  command->add_option("--column", given->columns, "For jsonl: a key to keep; it may be repeated")
      ->type_name("NAME[=ENCODING]")
      ->allow_extra_args(false);
  command->add_option("--compression", given->compression,
                      "br, bz2, gz, snappy or zstd, with any :LEVEL");
  command->add_option("--hashes", given->hashes, "With commas between them, or none")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->capture_default_str();
  command->add_option("--size-limit", given->size_limit, "For a shard, before compression")
      ->capture_default_str();
  command->add_flag("--keep-order", given->keep_order, "For image_folder: do not mix the classes");
  command->add_flag("--skip-corrupt", given->skip_corrupt,
                    "For image_folder: leave out what cannot be decoded");
  command->callback([given, &output] { output = convert_data(*given); });
}

inline void add_tokenize_command(CLI::App& data, std::string& output) {
  const auto given = std::make_shared<TokenizeArguments>();
  CLI::App* command =
      data.add_subcommand("tokenize", "Write text as MDS shards of full rows of tokens");
  add_model_flag(*command, given->model);
  command->add_option("source", given->source, "A file or a folder of texts, or of MDS shards")
      ->required();
  command->add_option("out", given->out, "A new folder: a path or a URI")->required();
  command->add_option("--max-seq-len", given->max_seq_len, "Tokens in a row")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  command->add_option("--split", given->split, "The part of SOURCE to take")
      ->check(CLI::IsMember({"train", "val"}))
      ->capture_default_str();
  command
      ->add_option("--val-fraction", given->val_fraction,
                   "The share that is val, if SOURCE has no such files")
      ->capture_default_str();
  command->callback([given, &output] { output = tokenize_data(*given); });
}

/// `stretto data ...`, whose result goes into `output`.
inline void add_data_commands(CLI::App& app, std::string& output) {
  CLI::App* data = app.add_subcommand("data", "Make and check MDS datasets")->require_subcommand(1);
  add_convert_command(*data, output);
  add_tokenize_command(*data, output);
  const auto uri = std::make_shared<std::string>();
  const auto add_reader = [&](const char* name, const char* summary) {
    CLI::App* command = data->add_subcommand(name, summary);
    command->add_option("dataset", *uri, "The path or URI of the folder with index.json")
        ->required();
    return command;
  };
  add_reader("inspect", "Sum up a dataset's index")->callback([uri, &output] {
    output = inspect_data(*uri);
  });
  CLI::App* verify = add_reader("verify", "Read every shard, and check its hashes and samples");
  const CLI::Option* decodes = verify->add_flag("--decode")->description("Decode every image too");
  verify->callback([uri, decodes, &output] { output = verify_data(*uri, decodes->count() > 0); });
}

}  // namespace stretto::recipes::commands
