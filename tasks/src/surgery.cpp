#include "tasks/surgery.h"

#include <algorithm>
#include <mutex>

#include "core/check.h"
#include "core/text.h"
#include "nn/saved_weights.h"
#include "stretto/tasks/task.h"

namespace stretto::tasks {
namespace {

using MethodMaker = std::function<InferenceMethodPtr(const OptionValues&)>;

struct MethodTable {
  std::mutex mutex;
  std::map<std::string, MethodMaker> makers;

  /// A function's static, because methods are registered before `main`.
  static MethodTable& instance() {
    static MethodTable table;
    return table;
  }
};

std::string surgery_prefix(size_t index) { return fmt::format("surgery/{}/", index); }

/// "BlurPool" and "blurpool" are one name, as are "SqueezeExcite" and "squeeze_excite".
std::string plain_name(const std::string& name) {
  std::string plain = lowercase(name);
  std::erase(plain, '_');
  return plain;
}

InferenceMethodPtr make_saved_method(const SavedComponent& saved, const std::string& source) {
  MethodTable& table = MethodTable::instance();
  std::unique_lock lock(table.mutex);
  require<UsageError>(table.makers.contains(saved.name),
                      "{}: the weights need the algorithm {}; add it to the algorithms, or to "
                      "load_exclude_algorithms",
                      source, in_quotes(saved.name));
  const MethodMaker maker = table.makers.at(saved.name);
  lock.unlock();
  return maker(saved.options);
}

void warn_of_other_options(const SavedComponent& saved, InferenceMethod& listed) {
  for (const auto& [name, texts] : values_of(listed.describe())) {
    if (!saved.options.contains(name) || saved.options.at(name) == texts) continue;
    warn("the weights were trained with {}'s {} as {}, not {}", saved.name, name,
         in_quotes(join(saved.options.at(name))), in_quotes(join(texts)));
  }
}

/// Two methods that change the same layer may then give another network, whose weights still fit.
void warn_of_other_order(const Methods& saved, Methods applied) {
  std::ranges::stable_sort(applied, {}, &InferenceMethod::position);
  const auto place = [&](const InferenceMethodPtr& one) { return std::ranges::find(applied, one); };
  if (std::ranges::is_sorted(saved, {}, place)) return;
  std::vector<std::string> names;
  std::ranges::transform(saved, std::back_inserter(names), &InferenceMethod::name);
  warn("the weights were trained with surgery in another order, which may matter; list {}",
       join(names, ", then "));
}

/// For nn::load_weights, which cannot name the methods.
void repeat_saved_surgery(nn::Module& module, const nn::Metadata& saved) {
  const nn::ModulePtr borrowed(nn::ModulePtr(), &module);
  const std::vector<Tensor> parameters = module.parameters();
  ModelSetup setup{.model = std::dynamic_pointer_cast<nn::Model>(borrowed),
                   .device = parameters.empty() ? Device() : parameters[0].device()};
  if (!setup.model) setup.model = model_for(borrowed, nullptr);
  Methods applied;
  apply_surgeries(missing_surgeries(saved, module, {}, {}, "load_weights"), setup, applied);
  record_surgeries(*setup.model, applied);
  module.metadata() = setup.model->metadata();
}

}  // namespace

std::vector<SavedComponent> recorded_surgeries(const nn::Metadata& metadata) {
  std::vector<SavedComponent> all;
  while (const auto saved = SavedComponent::read(metadata, surgery_prefix(all.size())))
    all.push_back(*saved);
  return all;
}

void register_method(const std::string& name, MethodMaker make) {
  MethodTable& table = MethodTable::instance();
  const std::scoped_lock lock(table.mutex);
  table.makers[name] = std::move(make);
  nn::set_surgeon(repeat_saved_surgery);
}

void record_surgeries(const nn::Module& model, const std::vector<SavedComponent>& surgeries) {
  nn::Metadata& metadata = model.metadata();
  std::vector<SavedComponent> all = recorded_surgeries(metadata);
  std::erase_if(all, [&](const SavedComponent& earlier) {
    return std::ranges::count(surgeries, earlier.name, &SavedComponent::name) > 0;
  });
  all.insert(all.end(), surgeries.begin(), surgeries.end());
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with("surgery/"); });
  for (size_t i = 0; i < all.size(); ++i) all[i].write(metadata, surgery_prefix(i));
}

void record_surgeries(const nn::Module& model, const Methods& methods) {
  std::vector<SavedComponent> required;
  for (const InferenceMethodPtr& method : methods) {
    if (method->is_required_on_load())
      required.push_back({method->name(), values_of(method->describe())});
  }
  record_surgeries(model, required);
}

Methods missing_surgeries(const nn::Metadata& saved, const nn::Module& model, const Methods& listed,
                          const std::vector<std::string>& excluded, const std::string& source) {
  const std::vector<SavedComponent> done = recorded_surgeries(model.metadata());
  Methods unmatched = listed;
  Methods missing;
  Methods in_saved_order;
  for (const SavedComponent& surgery : recorded_surgeries(saved)) {
    if (std::ranges::count(excluded, plain_name(surgery.name), plain_name) > 0) continue;
    const auto own = std::ranges::find(unmatched, surgery.name, &InferenceMethod::name);
    if (own != unmatched.end()) {
      warn_of_other_options(surgery, **own);
      in_saved_order.push_back(*own);
      unmatched.erase(own);
    } else if (std::ranges::count(done, surgery.name, &SavedComponent::name) == 0) {
      in_saved_order.push_back(missing.emplace_back(make_saved_method(surgery, source)));
      inform("applied {}, which the weights were trained with", surgery.name);
    }
  }
  Methods all = listed;
  all.insert(all.end(), missing.begin(), missing.end());
  warn_of_other_order(in_saved_order, all);
  for (const InferenceMethodPtr& added : unmatched) {
    if (!added->is_required_on_load() || !added->adapter_parameters(model).empty()) continue;
    warn(
        "the weights do not record {}; if they were trained without it, they may score far worse "
        "until they are trained again",
        added->name());
  }
  return missing;
}

void apply_surgeries(const Methods& missing, ModelSetup& setup, Methods& methods) {
  for (const InferenceMethodPtr& method : missing) {
    method->set_up_model(SetupStage::init, setup);
    method->set_up_model(SetupStage::before_load, setup);
    methods.push_back(method);
  }
  std::ranges::stable_sort(methods, {}, &InferenceMethod::position);
}

}  // namespace stretto::tasks
