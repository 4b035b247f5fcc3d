#include "commands/generate.h"

#include <unistd.h>

#include <iostream>
#include <random>

#include "commands/option_flags.h"
#include "core/check.h"
#include "core/text.h"
#include "stretto/tasks/generation.h"

namespace stretto::recipes::commands {
namespace {

struct GenerateArguments {
  std::string model{};
  std::optional<std::string> prompt{};
  std::optional<std::string> system{};
  bool raw = false;
  std::optional<Device> device{};
  std::optional<Precision> precision{};
  GenerateOptions options{};
};

/// A model can write the codes that control a terminal.
std::string for_terminal(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool is_wide_control =
        byte == 0xC2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xA0;
    const bool is_control =
        is_wide_control || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t');
    shown += is_control ? "\uFFFD" : text.substr(i, 1);
    i += is_wide_control ? 1 : 0;
  }
  return shown;
}

class Conversation {
 public:
  Conversation(const GenerateArguments& arguments, const Registry& registry, Print print)
      : model_({.load_path = arguments.model,
                .device = arguments.device,
                .precision = arguments.precision,
                .registry = registry}),
        options_(arguments.options),
        chats_(!arguments.raw && model_.tokenizer()->has_chat_template()),
        print_(std::move(print)) {
    require<UsageError>(chats_ || !arguments.system,
                        "--system needs a model with a chat template, and no --raw");
    if (arguments.system) messages_.push_back({"system", *arguments.system});
    options_.on_text = [this, is_terminal = isatty(STDOUT_FILENO) != 0](int64_t,
                                                                        std::string_view text) {
      print_(is_terminal ? for_terminal(text) : std::string(text));
      return true;
    };
  }

  void answer(const std::string& prompt) {
    GenerateOptions options = options_;
    options.seed = options.seed.value_or(std::random_device()()) + messages_.size();
    messages_.push_back({"user", prompt});
    const Generation answer =
        chats_ ? model_.chat(messages_, options) : model_.complete(prompt, options);
    messages_.push_back({"assistant", answer.text});
    print_("\n");
    if (answer.is_complete) return;
    inform("stopped after {} tokens; {}", answer.tokens.size(),
           std::ssize(answer.tokens) == options.max_tokens ? "--max-tokens allows more"
                                                           : "the model's context is full");
  }

  /// Each line is a message.
  void answer_standard_input() {
    const auto read = [is_terminal = isatty(STDIN_FILENO) != 0](std::string& line) {
      if (is_terminal) std::cerr << "> " << std::flush;
      return static_cast<bool>(std::getline(std::cin, line));
    };
    for (std::string line; read(line);) {
      const std::string_view message = trimmed(without_byte_order_mark(line, "standard input"));
      if (!message.empty()) answer(std::string(message));
    }
  }

 private:
  TextGenerator model_;
  GenerateOptions options_;
  bool chats_;
  Print print_;
  std::vector<data::ChatMessage> messages_;
};

}  // namespace

void add_generate_command(CLI::App& app, const Registry& registry, const Print& print) {
  const auto arguments = std::make_shared<GenerateArguments>();
  CLI::App* command =
      app.add_subcommand("generate", "Have a language model answer a prompt, or chat with it");
  add_model_flag(*command, arguments->model);
  command
      ->add_option("prompt", arguments->prompt,
                   "Without it, each line of standard input is a message")
      ->type_name("PROMPT");
  command->add_flag("--raw", arguments->raw,
                    "Continue the text, without the model's chat template");
  command->add_option("--system", arguments->system, "The system's message, before the others")
      ->type_name("TEXT");
  command->add_option("--max-tokens", arguments->options.max_tokens, "The longest answer")
      ->check(CLI::Range(1, INT32_MAX))
      ->capture_default_str();
  for (const Option& option : arguments->options.sampling.describe()) add_as_flag(*command, option);
  command->add_option("--seed", arguments->options.seed, "Draw the same tokens each time");
  command
      ->add_option_function<std::string>(
          "--device",
          [arguments](const std::string& name) {
            if (name != "auto") arguments->device = name == "cpu" ? Device::cpu() : Device::gpu();
          },
          "By default the best one")
      ->check(CLI::IsMember({"auto", "cpu", "gpu", "cuda"}));
  add_as_flag(*command,
              {"precision", arguments->precision, "As in a recipe, with the same default"});
  command->callback([arguments, &registry, print] {
    Conversation conversation(*arguments, registry, print);
    arguments->prompt ? conversation.answer(*arguments->prompt)
                      : conversation.answer_standard_input();
  });
}

}  // namespace stretto::recipes::commands
