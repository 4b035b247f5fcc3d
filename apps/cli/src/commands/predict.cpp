#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <map>

#include "commands/commands.h"
#include "commands/prediction_output.h"
#include "commands/quiet.h"
#include "core/check.h"
#include "core/files.h"
#include "core/text.h"
#include "core/token_batch.h"
#include "data/text/decoding.h"
#include "stretto/autograd/ops.h"
#include "stretto/core/kernel_policy.h"
#include "stretto/runtime/devices.h"
#include "tasks/preprocessing.h"
#include "trainer/terminal.h"

namespace stretto::recipes::commands {
namespace {

using ClassNames = std::vector<std::string>;

bool is_override(const std::string& argument) {
  const size_t end = argument.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.");
  std::error_code ignored;
  return end > 0 && end != std::string::npos && argument[end] == '=' &&
         !std::filesystem::exists(argument, ignored);
}

ClassNames read_class_list(const std::string& path) {
  ClassNames names;
  for (const std::string& line : split(data::read_text(expand_home(path)), '\n')) {
    if (!trimmed(line).empty()) names.emplace_back(trimmed(line));
  }
  return names;
}

/// The first list that fits, from the most to the least trustworthy.
ClassNames class_names_for(size_t outputs, const std::string& file, const Predictor& predictor,
                           const data::Dataset& inputs) {
  if (!file.empty()) {
    ClassNames given = read_class_list(file);
    require<UsageError>(given.size() == outputs,
                        "{} has {} names, one on each line, but the model has {} outputs", file,
                        given.size(), outputs);
    return given;
  }
  if (!predictor.class_names().empty()) return predictor.class_names();
  if (ClassNames of_data = inputs.class_names(); of_data.size() == outputs) {
    inform("the weights name no classes, so they are taken to be those of the recipe's dataset");
    return of_data;
  }
  warn("nothing names the {} classes, so they are numbered; --classes gives names", outputs);
  return {};
}

/// For a model that names no task, classes that the user, the weights or the data name settle it.
tasks::TaskPtr task_for(const PredictArguments& arguments, const Predictor& predictor,
                        const data::Dataset& inputs) {
  if (tasks::TaskPtr task = predictor.task()) return task;
  require<UsageError>(
      !arguments.classes.empty() || !predictor.class_names().empty() ||
          !inputs.class_names().empty(),
      "the model does not say what its outputs mean; add task=classification, task=regression or "
      "another from 'list tasks'");
  return tasks::classification();
}

KernelPolicy kernel_policy_of(const Recipe& recipe) {
  KernelPolicy policy = kernel_policy();
  policy.deterministic = policy.deterministic || recipe.get("deterministic_mode") == "true";
  policy.direct_convolution =
      policy.direct_convolution || recipe.get("direct_convolution") == "true";
  policy.autotune = recipe.get("autotune") == "true";
  policy.workspace_bytes = std::stoll(recipe.get("workspace_mib")) << 20;
  return policy;
}

class HeldSamples : public data::Dataset {
 public:
  int64_t size() const override { return std::ssize(samples); }
  data::Sample get(int64_t index, data::SampleRandom& /*random*/) const override {
    return samples.at(index);
  }

  std::vector<data::Sample> samples;
};

int64_t tokens_of(const data::Sample& sample) {
  const auto mask = sample.extras.find(attention_mask_key);
  return mask != sample.extras.end() ? mask->second.sum().item<int64_t>() : 0;
}

/// Gathers inputs into batches, and hands the answers on in the inputs' order.
class BulkPredictor {
 public:
  BulkPredictor(const Recipe& recipe, const PredictArguments& arguments, int64_t total,
                PredictionOutput& output)
      : arguments_(arguments),
        output_(output),
        prepare_(recipe.preparer()),
        predictor_(recipe.predictor()),
        policy_(kernel_policy_of(recipe)),
        batch_size_(std::min<int64_t>(std::stoll(recipe.get("eval_batch_size")),
                                      predictor_.device().is_cpu() ? 32 : 256)),
        total_(total),
        context_{.tokenizer = recipe.tokenizer(),
                 .class_names = predictor_.class_names(),
                 .top = arguments.top.value_or(5)} {}

  void add(Input input) {
    waiting_.push_back(std::move(input));
    if (std::ssize(waiting_) >= batch_size_) flush();
  }

  void flush() {
    std::vector<Input> inputs = std::exchange(waiting_, {});
    const std::vector<data::Sample> samples = read(inputs);
    for (size_t first = 0, end = 0; first < inputs.size(); first = end) {
      end = end_of_batch(samples, first);
      if (samples[first].input.defined()) {
        answer({inputs.begin() + first, inputs.begin() + end},
               {samples.begin() + first, samples.begin() + end});
      } else {
        refuse(inputs[first], inputs[first].fault);
      }
    }
    output_.flush();
    done_ += std::ssize(inputs);
    // On one terminal, a bar would be drawn among the answers.
    if (!inputs.empty() && since_start_.seconds() > 1 && line_.is_stale() &&
        (!arguments_.output.empty() || isatty(STDOUT_FILENO) == 0))
      line_.show(
          "predict", done_, total_,
          fmt::format("{}{}  {:.1f} inputs/s", done_, total_ > 0 ? fmt::format("/{}", total_) : "",
                      static_cast<double>(done_) / since_start_.seconds()),
          false);
  }

  void finish() {
    flush();
    output_.finish();
    line_.finish();
    if (truncated_ > 0)
      warn(
          "{} of {} texts have more than max_seq_len = {} tokens, and are truncated; the first is "
          "{}",
          truncated_, done_, longest_, first_truncated_);
    if (!arguments_.output.empty())
      inform("wrote {} answers to {}", done_ - unread_, arguments_.output);
    require(unread_ == 0, "{} of the {} inputs could not be read", unread_, done_);
  }

 private:
  /// One that cannot be read gets a fault, and an empty sample.
  std::vector<data::Sample> read(std::vector<Input>& inputs) const {
    std::vector<data::Sample> samples(inputs.size());
    const auto read_share = [&](size_t first, size_t step) {
      for (size_t i = first; i < inputs.size(); i += step) {
        try {
          data::SampleRandom random(0);
          if (inputs[i].fault.empty()) samples[i] = prepare_({inputs[i].value})->get(0, random);
        } catch (const Error& error) {
          inputs[i].fault = error.what();
        }
      }
    };
    const size_t threads = context_.tokenizer ? 1 : std::min<size_t>(num_threads(), inputs.size());
    std::vector<std::future<void>> others;
    for (size_t first = 1; first < threads; ++first)
      others.push_back(std::async(std::launch::async, read_share, first, threads));
    read_share(0, threads);
    for (std::future<void>& other : others) other.get();
    return samples;
  }

  /// A batch has one shape, and a bounded number of tokens or pixels.
  size_t end_of_batch(const std::vector<data::Sample>& samples, size_t first) const {
    const Tensor& like = samples[first].input;
    size_t end = first + 1;
    for (int64_t longest = tokens_of(samples[first]); like.defined() && end < samples.size();
         ++end) {
      const auto count = static_cast<int64_t>(end - first + 1);
      longest = std::max(longest, tokens_of(samples[end]));
      if (!samples[end].input.defined() || samples[end].input.shape() != like.shape() ||
          longest * count > 64 * std::max<int64_t>(batch_size_, 32) ||
          like.numel() * count > batch_size_ << 16U)
        break;
    }
    return end;
  }

  void answer(const std::vector<Input>& inputs, const std::vector<data::Sample>& samples) {
    const auto held = std::make_shared<HeldSamples>();
    held->samples = samples;
    for (data::Sample& sample : held->samples) sample.custom.reset();
    const Batch batch = cut_to_longest(tasks::whole_batch(held));
    const Tensor outputs = predictor_(batch);
    if (!task_) settle_task(*prepare_({inputs[0].value}), outputs);
    for (int64_t i = 0; i < batch.size(); ++i) {
      const data::Sample& sample = samples[i];
      if (sample.custom.type() == typeid(data::Truncated) && truncated_++ == 0) {
        first_truncated_ = inputs[i].source.empty() ? in_quotes(inputs[i].value) : inputs[i].source;
        longest_ = sample.input.numel();
      }
      context_.input = inputs[i].value;
      context_.prepared = batch.inputs.select(0, i);
      std::optional<tasks::Prediction> prediction;
      try {
        prediction = task_->predict(outputs.select(0, i), context_);
      } catch (const Error& error) {
        if (total_ == 1) throw;
        refuse(inputs[i], error.what());
      }
      if (prediction) output_.add(inputs[i], *std::move(prediction));
    }
  }

  void settle_task(const data::Dataset& inputs, const Tensor& outputs) {
    task_ = task_for(arguments_, predictor_, inputs);
    const int64_t classes = outputs.dim() < 2 ? 1 : outputs.size(context_.tokenizer ? -1 : 1);
    if (task_->has_classes() && classes > 1)
      context_.class_names = class_names_for(classes, arguments_.classes, predictor_, inputs);
  }

  void refuse(const Input& input, const std::string& fault) {
    line_.finish();
    warn("{}", fault);
    output_.add_fault(input, fault);
    ++unread_;
  }

  const PredictArguments& arguments_;
  PredictionOutput& output_;
  InputPreparer prepare_;
  Predictor predictor_;
  KernelPolicyScope policy_;
  int64_t batch_size_;
  int64_t total_;  // 0 if it is not known.
  tasks::PredictionContext context_;
  tasks::TaskPtr task_;
  std::vector<Input> waiting_;
  int64_t done_ = 0;
  int64_t unread_ = 0;
  int64_t truncated_ = 0;
  int64_t longest_ = 0;
  std::string first_truncated_;
  StatusLine line_;
  Stopwatch since_start_;
};

/// A line that no other follows yet is answered at once, for a program that waits for it.
void predict_standard_input(BulkPredictor& bulk) {
  std::string unread;
  int64_t number = 0;
  const auto take = [&](std::string_view line) {
    const std::string_view value = trimmed(without_byte_order_mark(line, "standard input"));
    ++number;
    if (!value.empty()) bulk.add({std::string(value), fmt::format("-:{}", number)});
  };
  std::string piece(1 << 16, '\0');
  for (ssize_t count = 0; (count = ::read(STDIN_FILENO, piece.data(), piece.size())) != 0;) {
    require(count > 0 || errno == EINTR, "cannot read standard input");
    for (const char letter : std::string_view(piece.data(), std::max<ssize_t>(count, 0)))
      letter == '\n' ? take(std::exchange(unread, {})) : unread.push_back(letter);
    if (pollfd more{STDIN_FILENO, POLLIN, 0}; poll(&more, 1, 0) == 0) bulk.flush();
  }
  take(unread);
}

/// A first pass finds what is wrong with the call, and what a table's header needs.
struct InputSurvey {
  void add(const Input& input) {
    ++count;
    std::map<std::string, int64_t> uses;
    for (const auto& [name, cell] : input.cells) {
      if (++uses[name] > columns_named[name]) {
        ++columns_named[name];
        columns.push_back(name);
      }
    }
  }

  int64_t count = 0;
  std::vector<std::string> columns;
  std::map<std::string, int64_t> columns_named;
};

}  // namespace

void predict(const std::function<Recipe(const RecipeOptions&)>& make_recipe, RecipeOptions options,
             const PredictArguments& arguments, const Print& print) {
  std::vector<std::string> given;
  tasks::OptionValues table;
  for (const std::string& argument : arguments.inputs) {
    const std::string key = is_override(argument) ? argument.substr(0, argument.find('=')) : "";
    if (key == "encoding" || key == "format" || key == "text_column" || key == "pair_column" ||
        key == "image_column") {
      table[key] = {argument.substr(key.size() + 1)};
    } else {
      (key.empty() ? given : options.overrides).push_back(argument);
    }
  }
  given.insert(given.end(), arguments.literal_inputs.begin(), arguments.literal_inputs.end());
  const Recipe recipe = make_recipe(options);
  if (struct stat input{};
      given.empty() && fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode))
    given = {"-"};
  require<UsageError>(!given.empty(),
                      "there is nothing to predict: name an input, or - for standard input");

  InputSurvey survey;
  const InputPreparer prepare = recipe.preparer();
  for (const std::string& argument : given) {
    std::error_code ignored;
    require<UsageError>(
        !std::filesystem::equivalent(argument == "-" ? "/dev/stdin" : expand_home(argument),
                                     expand_home(arguments.output), ignored),
        "{} is an input; name another file for -o", on_one_line(argument));
    if (argument == "-") continue;
    const Quiet quiet;
    recipe.for_each_input(
        argument,
        [&](const Input& input) {
          if (input.value == argument && input.source.empty()) prepare({argument});
          survey.add(input);
        },
        table);
  }
  const bool reads_standard_input = std::ranges::count(given, "-") > 0;
  require<UsageError>(survey.count > 0 || reads_standard_input, "there is no input in {}",
                      on_one_line(first_few(given)));

  PredictionOutput output(arguments, survey.columns, print);
  BulkPredictor bulk(recipe, arguments, reads_standard_input ? 0 : survey.count, output);
  for (const std::string& argument : given) {
    argument == "-"
        ? predict_standard_input(bulk)
        : recipe.for_each_input(argument, [&](Input input) { bulk.add(std::move(input)); }, table);
  }
  bulk.finish();
}

}  // namespace stretto::recipes::commands
