#include "stretto/cli/command_line.h"

#include <fcntl.h>
#include <unistd.h>
#include <CLI/CLI.hpp>
#include <atomic>
#include <cstdio>
#include <list>
#include <utility>

#include "commands/bench_count.h"
#include "commands/commands.h"
#include "commands/data_arguments.h"
#include "commands/examples.h"
#include "commands/export.h"
#include "commands/finetune.h"
#include "commands/generate.h"
#include "commands/signals.h"
#include "core/check.h"
#include "core/out_of_memory.h"
#include "core/text.h"
#include "local_ranks.h"
#include "stretto/cli/report.h"
#include "stretto/kernels/plugin.h"
#include "stretto/runtime/devices.h"
#include "stretto/runtime/ranks.h"

namespace stretto::recipes {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

void print_to_stderr(std::string_view prefix, std::string_view text) {
  std::fputs(fmt::format("{}{}\n", prefix, text).c_str(), stderr);
}

void print_result(const std::string& text) {
  require(
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0,
      "cannot write to standard output");
}

void strip_end_marks(CLI::App& command) {
  for (CLI::Option* option : command.get_options())
    option->transform([](const std::string& value) { return value.substr(0, value.find('\0')); });
  for (CLI::App* inner : command.get_subcommands({})) strip_end_marks(*inner);
}

/// CLI11 would read "[MASK] or [MASK]" as a list, so it gets such an argument with a mark at its
/// end.
void parse_verbatim(CLI::App& app, int argc, const char* const* argv) {
  if (argc > 0 && app.get_name().empty()) app.name(argv[0]);
  std::vector<std::string> reversed;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = reversed.emplace_back(argv[i]);
    if (argument.starts_with('[') && argument.ends_with(']')) argument.push_back('\0');
  }
  strip_end_marks(app);
  app.parse(std::move(reversed));
}

/// Prints the library's messages on the first rank, for as long as it lives.
class MessagePrinter {
 public:
  explicit MessagePrinter(const std::atomic<int>& rank)
      : previous_(set_message_handler([&rank](Severity severity, std::string_view text) {
          if (rank == 0) print_to_stderr(severity == Severity::warning ? "warning: " : "", text);
        })) {}
  MessagePrinter(const MessagePrinter&) = delete;
  MessagePrinter& operator=(const MessagePrinter&) = delete;
  ~MessagePrinter() { set_message_handler(std::move(previous_)); }

 private:
  MessageHandler previous_;
};

std::string info() {
  std::string text =
      fmt::format("stretto {}\nkernel interface {}\n", version(), STRETTO_KERNELS_VERSION);
  for (const Device device : devices()) text += fmt::format("{}: {}\n", device, describe(device));
  try {
    describe(Device::gpu());
  } catch (const UsageError& error) {
    text += fmt::format("{}\n", error.what());
  }
  return text;
}

/// Parses the arguments, and runs the command that they name.
class Program {
 public:
  explicit Program(const Registry& registry) : recipe_options_{.registry = registry} {
    app_.set_version_flag("--version", version());
    app_.require_subcommand(0, 1);
    add_train();
    add_finetune();
    add_eval();
    add_predict();
    commands::add_generate_command(app_, recipe_options_.registry, print_result);
    commands::add_export_command(app_, recipe_options_, output_);
    add_report();
    add_bench();
    commands::add_data_commands(app_, output_);
    add_list();
    app_.add_subcommand("info", "Show the version, devices and instruction set")->callback([this] {
      output_ = info();
    });
  }

  std::string run(int argc, const char* const* argv) {
    try {
      parse_verbatim(app_, take_literal_inputs(argc, argv), argv);
    } catch (const CLI::CallForVersion&) {
      return version() + "\n";
    } catch (const CLI::CallForHelp&) {
      return commands::examples_for(
                 app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name()) +
             app_.help();
    } catch (const CLI::ParseError& error) {
      if (app_.get_subcommands().empty() && argc > 1) reject_command(argv[1]);
      const bool takes_keys = app_.got_subcommand("train") || app_.got_subcommand("eval") ||
                              app_.got_subcommand("predict") || app_.got_subcommand("finetune");
      fail<UsageError>(
          "{}; {}see --help", error.what(),
          takes_keys ? "a recipe's keys are written KEY=VALUE, as in autoresume=true; " : "");
    }
    require<UsageError>(!app_.get_subcommands().empty(), "name a command\n\n{}{}",
                        commands::examples_for(""), trimmed(app_.help()));
    return output_;
  }

 private:
  /// For predict, what follows "--" is never KEY=VALUE. Returns how many arguments come before it.
  int take_literal_inputs(int argc, const char* const* argv) {
    if (argc < 2 || std::string_view(argv[1]) != "predict") return argc;
    const char* const* end = argv + argc;
    const char* const* mark = std::find(argv, end, std::string_view("--"));
    if (mark != end) predict_.literal_inputs.assign(mark + 1, end);
    return static_cast<int>(mark - argv);
  }

  [[noreturn]] void reject_command(const std::string& word) {
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
    fail<UsageError>("unknown command {}; {}", in_quotes(word), suggestion(word, names));
  }

  /// For a command that uses weights, with -m or with a recipe.
  CLI::App* add_weights_command(const std::string& name, const std::string& summary) {
    CLI::App* command = add_recipe_command(name, summary);
    CLI::Option* file = command->get_option("-f")->required(false);
    commands::add_model_flag(*command, model_);
    command->get_option("-m")->required(false)->excludes(file);
    command
        ->add_option("--weights", path_,
                     "With -f: a safetensors file, a checkpoint or a model folder. Not needed if "
                     "RECIPE is a run directory")
        ->type_name("FILE")
        ->needs(file);
    return command;
  }

  Recipe recipe_with_weights(const RecipeOptions& options) const {
    require<UsageError>(!source_.empty(), "name a model with -m, or a recipe with -f; see --help");
    return commands::trained_recipe(source_, options, path_);
  }

  CLI::App* add_recipe_command(const std::string& name, const std::string& summary) {
    CLI::App* command = app_.add_subcommand(name, summary);
    command->add_option("-f,--file", source_, "A YAML file, or a name from 'list recipes'")
        ->type_name("RECIPE")
        ->required();
    add_datadir(*command);
    add_plugins(*command);
    return command;
  }

  /// They are loaded as the arguments are read, before the command runs.
  void add_plugins(CLI::App& command) {
    const auto load = [this](const std::vector<std::string>& files) {
      for (const std::string& file : files) plugins_.emplace_back(file);
    };
    command
        .add_option_function<std::vector<std::string>>(
            "--plugin", load, "A shared object with kernels of your own; it may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  void add_overrides(CLI::App& command) {
    command
        .add_option("overrides", recipe_options_.overrides,
                    "Such as epochs, lr, batch_size, image_size or device; or a dotted path into "
                    "the recipe")
        ->type_name("KEY=VALUE");
  }

  CLI::Option* add_datadir(CLI::App& command) {
    return command
        .add_option_function<std::string>(
            "--datadir", [this](const std::string& path) { recipe_options_.datadir = path; },
            "Where the datasets are")
        ->type_name("DIR");
  }

  /// The program acts on it before it parses the rest.
  void add_ranks(CLI::App& command) {
    command
        .add_option("--ranks", local_ranks_,
                    "Run as so many processes on this machine, such as one for each GPU")
        ->type_name("N")
        ->check(CLI::Range(1, most_local_ranks));
  }

  void add_run_directory(CLI::App& command) {
    command
        .add_option("--run-dir", path_,
                    "For the results; by default $STRETTO_RUN_DIRECTORY, or runs/<run name>")
        ->type_name("DIR");
  }

  void add_train() {
    CLI::App* command = add_recipe_command("train", "Train a model from a recipe");
    add_overrides(*command);
    add_run_directory(*command);
    add_ranks(*command);
    command->callback([this] {
      output_ =
          commands::train(app_.get_name(), Recipe::load(source_, recipe_options_), source_, path_);
    });
  }

  void add_finetune() {
    CLI::App* command = app_.add_subcommand(
        "finetune", "Teach a published model from your images, texts or conversations");
    commands::add_model_flag(*command, finetune_.model);
    add_datadir(*command)->required();
    command
        ->add_option("--task", finetune_.task,
                     "classification, multi_label, regression, tagging, embedding or segmentation; "
                     "by default as the data suggest")
        ->type_name("TASK");
    command->add_flag(
        "--full", finetune_.is_full,
        "Train all the weights, and not only a transformer's upper half or LoRA's adapters");
    add_run_directory(*command);
    add_ranks(*command);
    add_plugins(*command);
    add_overrides(*command);
    command->callback([this] {
      output_ =
          commands::train(app_.get_name(), commands::finetuning_recipe(finetune_, recipe_options_),
                          "finetune", path_, true);
    });
  }

  void add_eval() {
    CLI::App* command = add_weights_command("eval", "Score a model on labelled data");
    add_ranks(*command);
    add_overrides(*command);
    command->callback([this] {
      output_ = commands::eval(model_.empty() ? recipe_with_weights(recipe_options_)
                                              : commands::scoring_recipe(model_, recipe_options_));
    });
  }

  void add_predict() {
    CLI::App* command = add_weights_command("predict", "Run a model on images or texts");
    command
        ->add_option("inputs", predict_.inputs,
                     "Images, folders of them, texts, tables of either, or - for the lines of "
                     "standard input; "
                     "and before any --, KEY=VALUE for the recipe")
        ->type_name("INPUT");
    command
        ->add_option(
            "-o,--output", predict_.output,
            "A .csv, .tsv or .jsonl file; by default a line of JSON is printed for each input")
        ->type_name("FILE");
    command
        ->add_option("--top", predict_.top,
                     "How many classes or tokens to list; by default 5, or in a table the first")
        ->check(CLI::Range(1, 1'000'000));
    command
        ->add_option(
            "--masks", predict_.masks,
            "For segmentation: where the masks go; by default beside the table, or predicted_masks")
        ->type_name("DIR");
    command
        ->add_option(
            "--classes", predict_.classes,
            "Their names, one on each line; by default those that the weights or the dataset have")
        ->type_name("FILE");
    command->callback([this] {
      const auto make_recipe = [this](const RecipeOptions& options) {
        return model_.empty() ? recipe_with_weights(options) : Recipe::of_model(model_, options);
      };
      commands::predict(make_recipe, recipe_options_, predict_, print_result);
    });
  }

  void add_report() {
    CLI::App* command = app_.add_subcommand("report", "Compare runs on one HTML page");
    command->add_option("runs", runs_, "Run directories")->type_name("RUN_DIR")->required();
    command->add_option("-o,--output", report_path_, "The page")
        ->type_name("FILE")
        ->capture_default_str();
    command->callback([this] {
      write_report({runs_.begin(), runs_.end()}, report_path_);
      output_ = report_path_ + "\n";
    });
  }

  void add_bench() {
    CLI::App* bench = app_.add_subcommand("bench", "Measure speed")->require_subcommand(1);
    add_bench_step(bench);
    CLI::App* command = bench->add_subcommand(
        "ops",
        "Time kernels on typical layers; or check custom ones, and time them beside Stretto's");
    command->add_option(
        "filter", bench_ops_.filter,
        "Only the cases or custom kernels with this in their name, such as conv or 3x3");
    add_bench_flags(command);
    command
        ->add_option_function<double>(
            "--tolerance", [this](double value) { bench_ops_.tolerance = value; },
            "The relative error that a custom kernel may have; by default 1e-5 in float32")
        ->check(CLI::Range(0.0, 1.0));
    command->callback([this] {
      bench_ops_.has_plugins = !plugins_.empty();
      commands::bench_ops(bench_ops_, bench_.flags, print_result);
    });
  }

  void add_bench_flags(CLI::App* command) {
    command->add_option("--device", bench_.flags.device, "auto, cpu or gpu")->capture_default_str();
    command->add_option("--precision", bench_.flags.precision,
                        "As in a recipe, with the same default");
    add_plugins(*command);
  }

  void add_bench_step(CLI::App* bench) {
    CLI::App* command = bench->add_subcommand("step", "Time whole training steps on random inputs");
    const auto add_count = [&](const std::string& name, int64_t& value, int least,
                               const std::string& help) {
      return command->add_option(name, value, help)->check(CLI::Range(least, 1'000'000));
    };
    command
        ->add_option(
            "--model", bench_.model,
            "Such as resnet_56, resnet50, vit_base, bert_base, gpt2, smollm2_135m or llama_7b")
        ->type_name("NAME")
        ->required();
    add_count("--batch-size", bench_.batch_size, 1, "Samples in a step")->required();
    add_count("--steps", bench_.steps, 1, "Steps to time")->capture_default_str();
    add_count("--warmup-steps", bench_.warmup_steps, 0, "Steps before those")
        ->capture_default_str();
    add_count(
        "--image-size", bench_.image_size, 1,
        "Pixels on a side; by default 32, 224 for the ImageNet ResNets, or 28 for one channel");
    add_bench_flags(command);
    add_count("--seq-length", bench_.seq_length, 2, "For text: tokens in a row")
        ->capture_default_str();
    command
        ->add_option("--padding", bench_.padding, "For text: the share of each row that is padding")
        ->check(CLI::Range(0.0, 1.0));
    command->add_flag("--inference", bench_.inference, "Only the forward pass, in evaluation mode");
    command->add_flag("--blurpool", bench_.blurpool, "Apply BlurPool to the model");
    command->add_flag("--lora", bench_.lora, "Train adapters of rank 8 on the linear layers");
    command->add_flag("--capture-graphs", bench_.capture_graphs,
                      "On a GPU, replay the step as one graph");
    command->add_flag("--autotune", bench_.autotune,
                      "On a GPU, time the kernels for each convolution");
    CLI::Option* count = command->add_flag(
        "--count", bench_.count,
        "Count a GPU's launches, bytes and FLOPs instead of timing them, which needs no card");
    command->add_option("--card", bench_.card, "With --count: whose peaks give the times")
        ->check(CLI::IsMember(commands::card_names()))
        ->needs(count)
        ->capture_default_str();
    add_count("--ranks", bench_.ranks, 1,
              "With --count: GPUs, each of which takes a batch of that size")
        ->needs(count);
    command
        ->add_option("--zero-stage", bench_.zero_stage, "With --count: as zero_stage in a recipe")
        ->check(CLI::Range(0, 3))
        ->needs(count);
    add_count("--zero-replicas", bench_.zero_replicas, 1,
              "With --count: as zero_replicas in a recipe")
        ->needs(count);
    command->add_flag("--activation-checkpointing", bench_.activation_checkpointing,
                      "Compute each block again in the backward pass");
    command->add_flag("--profile", bench_.profile, "Also time each kernel of a step")
        ->excludes(count);
    command->callback(
        [this] { output_ = commands::bench_step(bench_, recipe_options_.registry, print_result); });
  }

  void add_list() {
    CLI::App* command =
        app_.add_subcommand("list", "Show components with their options, and the bundled recipes");
    command->add_option("kind", kind_, "Such as models, algorithms or recipes");
    command->add_option("name", name_, "One of that kind");
    command->add_flag("--markdown", as_markdown_, "Print the options as tables");
    command->add_flag("--overview", as_overview_, "Print one table of all that kind")
        ->needs("kind")
        ->excludes("name");
    command->callback([this] {
      const Registry& registry = recipe_options_.registry;
      output_ = as_overview_ ? commands::overview(registry, kind_)
                             : commands::list(registry, kind_, name_, as_markdown_);
    });
  }

  CLI::App app_{"Stretto trains neural networks, with no Python underneath."};
  RecipeOptions recipe_options_;
  commands::BenchStepOptions bench_;
  commands::BenchOpsOptions bench_ops_;
  std::list<kernels::Plugin> plugins_;
  commands::PredictArguments predict_;
  commands::FinetuneArguments finetune_;
  std::string model_;
  std::string source_;
  std::string path_;
  std::vector<std::string> runs_;
  std::string report_path_ = "report.html";
  std::string kind_;
  std::string name_;
  int local_ranks_ = 1;
  bool as_markdown_ = false;
  bool as_overview_ = false;
  std::string output_;
};

/// Otherwise a file of the run would get the number of one that is closed, and the messages for it.
void occupy_standard_descriptors() {
  int descriptor = 0;
  while ((descriptor = open("/dev/null", O_RDWR)) >= 0 && descriptor <= STDERR_FILENO) {
  }
  if (descriptor >= 0) close(descriptor);
}

/// The other commands run on their own, under a launcher too.
bool runs_on_all_ranks(int argc, const char* const* argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  return command == "train" || command == "finetune" || command == "eval";
}

/// The first rank speaks for all, unless it may not have heard.
int report_failure(Communicator& ranks, const std::exception& error) {
  const bool all_have_heard = ranks.abort(error);
  const std::string_view text = error.what();
  if (ranks.rank() == 0 || (!all_have_heard && text.starts_with("rank "))) {
    print_to_stderr("error: ", text);
  } else if (!all_have_heard) {
    print_to_stderr(fmt::format("error: rank {}: ", ranks.rank()), text);
  }
  return dynamic_cast<const UsageError*>(&error) != nullptr ? usage_status : failure_status;
}

}  // namespace

int run_command_line(int argc, const char* const* argv, const Registry& registry) {
  occupy_standard_descriptors();
  std::atomic<int> rank = 0;
  const MessagePrinter printer(rank);
  CommunicatorPtr ranks = single_rank();
  try {
    if (runs_on_all_ranks(argc, argv)) {
      if (const std::optional<int> status = run_local_ranks(argc, argv)) return *status;
      ranks = launched_ranks(timeout_to_join(argc, argv));
    }
    rank = ranks->rank();
    const std::string result = while_doing(fmt::format("running {}", argc > 1 ? argv[1] : ""),
                                           [&] { return Program(registry).run(argc, argv); });
    ranks->barrier();
    if (rank == 0) print_result(result);
    return 0;
  } catch (const commands::Interrupted& interrupted) {
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    return report_failure(*ranks, error);
  } catch (...) {
    return report_failure(*ranks, Error("something was thrown that is not a std::exception"));
  }
}

}  // namespace stretto::recipes
