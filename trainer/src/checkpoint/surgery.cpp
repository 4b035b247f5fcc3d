#include "checkpoint/surgery.h"

#include <algorithm>
#include <mutex>

#include "core/check.h"
#include "core/text.h"
#include "nn/saved_weights.h"
#include "stretto/nn/weights.h"

namespace stretto {
namespace {

using SurgeryMaker = std::function<AlgorithmPtr(const OptionReader&)>;

/// A function's statics, as surgeries are registered before `main`.
struct SurgeryTable {
  std::mutex mutex;
  std::map<std::string, SurgeryMaker> makers;

  static SurgeryTable& instance() {
    static SurgeryTable table;
    return table;
  }
};

struct Surgery {
  std::string name;
  std::map<std::string, std::string> options;  ///< Each of their values ends a line.

  void persist(const StateArchive& archive) {
    archive.keep("name", name);
    archive.keep("options", options);
  }

  void read(const std::vector<Option>& into) const {
    for (const Option& option : into) {
      if (!options.contains(option.name())) continue;
      std::vector<std::string> texts = split(options.at(option.name()), '\n');
      texts.pop_back();
      option.set(texts);
    }
  }
};

Surgery surgery_of(const std::string& name, const std::vector<Option>& options) {
  Surgery surgery{name, {}};
  for (const Option& option : options) {
    std::string& lines = surgery.options[option.name()];
    for (const std::string& text : option.get()) lines.append(text).push_back('\n');
  }
  return surgery;
}

Surgery surgery_of(Algorithm& algorithm) {
  return surgery_of(algorithm.name(), algorithm.describe());
}

/// "BlurPool" and "blurpool" are one, as are "SqueezeExcite" and "squeeze_excite".
std::string plain_name(const std::string& name) {
  std::string plain = lowercase(name);
  std::erase(plain, '_');
  return plain;
}

/// Two that change the same layer may then give another network, whose weights still fit.
void warn_of_other_order(const std::vector<AlgorithmPtr>& saved,
                         const std::vector<AlgorithmPtr>& listed) {
  const auto place = [&](const AlgorithmPtr& one) { return std::ranges::find(listed, one); };
  if (std::ranges::is_sorted(saved, {}, place)) return;
  std::vector<std::string> names;
  std::ranges::transform(saved, std::back_inserter(names), &Algorithm::name);
  warn("the weights were trained with surgery in another order, which may matter; list {}",
       join(names, ", then "));
}

std::vector<Surgery> surgeries_in(const StateArchive& archive) {
  const StateArchive list = archive.within("surgery");
  std::vector<Surgery> all;
  while (list.contains(std::to_string(all.size()))) {
    const StateArchive entry = list.within(std::to_string(all.size()));
    all.emplace_back().persist(entry);
  }
  return all;
}

std::vector<Surgery> surgeries_of(const nn::Module& model) {
  Safetensors content{.metadata = model.metadata()};
  return surgeries_in({content, StateArchive::Direction::load});
}

/// Each takes the place of any earlier one of its name.
void add_to_record(const nn::Module& model, const std::vector<Surgery>& added) {
  std::vector<Surgery> all = surgeries_of(model);
  std::erase_if(all, [&](const Surgery& earlier) {
    return std::ranges::count(added, earlier.name, &Surgery::name) > 0;
  });
  all.insert(all.end(), added.begin(), added.end());
  Safetensors content{.metadata = model.metadata()};
  std::erase_if(content.metadata,
                [](const auto& entry) { return entry.first.starts_with("surgery/"); });
  const StateArchive list = StateArchive(content, StateArchive::Direction::save).within("surgery");
  for (size_t i = 0; i < all.size(); ++i) all[i].persist(list.within(std::to_string(i)));
  model.metadata() = std::move(content.metadata);
}

/// For nn::load_weights, which has no trainer.
void operate_on(nn::Module& module, const nn::Metadata& saved) {
  const nn::ModulePtr borrowed(nn::ModulePtr(), &module);
  nn::ModelPtr model = std::dynamic_pointer_cast<nn::Model>(borrowed);
  if (!model) {
    model = nn::classifier(borrowed);
    model->metadata() = module.metadata();
  }
  const std::vector<Tensor> parameters = module.parameters();
  State state{.device = parameters.empty() ? Device() : parameters[0].device(), .model = model};
  Engine engine(state, {});
  Safetensors content{.metadata = saved};
  repeat_surgery(engine, {content, StateArchive::Direction::load}, {}, "load_weights");
  record_surgery(engine);
  module.metadata() = model->metadata();
}

AlgorithmPtr remake(const Surgery& surgery, const std::string& source) {
  SurgeryTable& table = SurgeryTable::instance();
  std::unique_lock lock(table.mutex);
  require<UsageError>(table.makers.contains(surgery.name),
                      "{}: the weights need the algorithm {}; add it to the algorithms, or to "
                      "load_exclude_algorithms",
                      source, in_quotes(surgery.name));
  const SurgeryMaker make = table.makers.at(surgery.name);
  lock.unlock();
  return make([&](const std::vector<Option>& options) { surgery.read(options); });
}

}  // namespace

void register_surgery(const std::string& name, SurgeryMaker make) {
  SurgeryTable& table = SurgeryTable::instance();
  const std::scoped_lock lock(table.mutex);
  table.makers[name] = std::move(make);
  nn::set_surgeon(operate_on);
}

void record_surgery(const nn::Module& model, const std::string& name,
                    const std::vector<Option>& options) {
  add_to_record(model, {surgery_of(name, options)});
}

void record_surgery(Engine& engine) {
  std::vector<Surgery> own;
  for (const AlgorithmPtr& algorithm : engine.algorithms()) {
    if (algorithm->is_required_on_load()) own.push_back(surgery_of(*algorithm));
  }
  add_to_record(*engine.state().model, own);
}

void repeat_surgery(Engine& engine, const StateArchive& archive,
                    const std::vector<std::string>& excluded, const std::string& source) {
  std::vector<AlgorithmPtr> unmatched = engine.algorithms();
  const std::vector<Surgery> done = surgeries_of(*engine.state().model);
  std::vector<AlgorithmPtr> in_saved_order;
  for (const Surgery& saved : surgeries_in(archive)) {
    if (std::ranges::count(excluded, plain_name(saved.name), plain_name) > 0) continue;
    const auto own = std::ranges::find(unmatched, saved.name, &Algorithm::name);
    if (own == unmatched.end()) {
      if (std::ranges::count(done, saved.name, &Surgery::name) > 0) continue;
      engine.add_late(in_saved_order.emplace_back(remake(saved, source)));
      inform("applied {}, which the weights were trained with", saved.name);
      continue;
    }
    for (const auto& [name, value] : surgery_of(**own).options) {
      if (!saved.options.contains(name) || saved.options.at(name) == value) continue;
      warn("the weights were trained with {}'s {} as {}, not {}", saved.name, name,
           in_quotes(trimmed(saved.options.at(name))), in_quotes(trimmed(value)));
    }
    in_saved_order.push_back(*own);
    unmatched.erase(own);
  }
  warn_of_other_order(in_saved_order, engine.algorithms());
  for (const AlgorithmPtr& added : unmatched) {
    if (added->is_required_on_load())
      warn(
          "the weights do not record {}; if they were trained without it, they may score far worse "
          "until they are trained again",
          added->name());
  }
}

}  // namespace stretto
