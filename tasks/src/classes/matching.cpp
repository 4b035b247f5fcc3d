#include "tasks/classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "classes/imagenet_synsets.h"
#include "classes/relabelled.h"
#include "core/check.h"
#include "core/text.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/vision.h"

namespace stretto::tasks {
namespace {

using Places = std::vector<int64_t>;

constexpr int64_t unmatched = -1;

std::string classes_only_in(const ClassList& list, const ClassList& other) {
  constexpr size_t most_shown = 100;
  const std::set<std::string> shared(other.names.begin(), other.names.end());
  std::vector<std::string> own;
  for (const std::string& name : list.names) {
    if (!shared.contains(name)) own.push_back(in_quotes(name));
  }
  const size_t count = own.size();
  if (count > most_shown) {
    own.resize(most_shown);
    own.push_back(fmt::format("and {} more", count - most_shown));
  }
  return own.empty() ? "" : fmt::format("\n  only in {}: {}", list.owner, join(own));
}

/// Publishers name ImageNet's classes by their synsets, or by one or all of their words.
bool are_imagenet_classes(const ClassNames& classes) {
  return classes.size() == 1000 && (classes[0].starts_with("tench") || classes[0] == "n01440764");
}

/// For each name, its place among `classes`: by its spelling, or else by another that only one has.
Places places_among(const ClassNames& names, const ClassNames& classes) {
  std::map<std::string, int64_t> exact;
  std::map<std::string, int64_t> loose;
  const auto add_loose = [&](const ClassNames& spellings) {
    for (int64_t i = 0; i < std::ssize(spellings); ++i) {
      int64_t& place = loose.try_emplace(lowercase(spellings[i]), i).first->second;
      if (place != i) place = unmatched;
    }
  };
  for (int64_t i = 0; i < std::ssize(classes); ++i) exact.emplace(classes[i], i);
  add_loose(classes);
  if (are_imagenet_classes(classes)) {
    add_loose(imagenet_synsets());
    add_loose(data::imagenet_classes());
  }
  Places places;
  places.reserve(names.size());
  for (const std::string& name : names) {
    const auto found = exact.find(name);
    places.push_back(found != exact.end()
                         ? found->second
                         : loose.try_emplace(lowercase(name), unmatched).first->second);
  }
  return places;
}

bool are_all_matched(const Places& places) {
  return std::ranges::count(places, unmatched) == 0 &&
         std::set(places.begin(), places.end()).size() == places.size();
}

/// Names that are numbers below `count`, as places.
Places as_numbers(const ClassNames& names, int64_t count) {
  Places places;
  places.reserve(names.size());
  for (const std::string& name : names) {
    const double number = parse_number(name).value_or(unmatched);
    const bool fits =
        number >= 0 && number < static_cast<double>(count) && number == std::floor(number);
    places.push_back(fits ? static_cast<int64_t>(number) : unmatched);
  }
  return places;
}

/// The tensors of its last layer; none, if the model is not known to be a classifier.
StateDict head_of(const nn::Model& model) {
  const std::optional<std::string> prefix = model.classifier_head();
  if (!prefix) return {};
  StateDict head = model.state_dict();
  std::erase_if(head, [&](const auto& entry) {
    return entry.second.dim() == 0 ||
           (entry.first != *prefix + "weight" && entry.first != *prefix + "bias");
  });
  return head;
}

/// 0 if that is not known.
int64_t outputs_of(const nn::Model& model) {
  const StateDict head = head_of(model);
  return head.empty() ? 0 : head.begin()->second.size(0);
}

/// For weights that name no classes. A dataset with one for each output is taken in its own order.
data::LoaderPtr with_numbered_classes(const data::LoaderPtr& loader, const ClassList& data,
                                      int64_t outputs) {
  require<UsageError>(outputs == 0 || std::ssize(data.names) <= outputs || outputs == 1,
                      "{} has {} classes, but the model has {} outputs", data.owner,
                      data.names.size(), outputs);
  if (std::ssize(data.names) >= outputs) return loader;
  const Places places = as_numbers(data.names, outputs);
  require<UsageError>(are_all_matched(places),
                      "{} has {} classes, and the weights do not say which of their {} outputs "
                      "those are; name each class by its output's number, from 0",
                      data.owner, data.names.size(), outputs);
  ClassNames numbers(outputs);
  for (int64_t i = 0; i < outputs; ++i) numbers[i] = std::to_string(i);
  return relabelled(loader, numbers, places);
}

/// `own`, with the rows of `saved` for the classes that have a place there.
Tensor with_known_rows(const Tensor& own, const Tensor& saved, const Places& places) {
  const Tensor rows = clone(own);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] != unmatched) copy_(select(rows, 0, i), select(saved, 0, places[i]));
  }
  return rows;
}

}  // namespace

void refuse_classes(const ClassList& a, const ClassList& b) {
  const std::string differences = classes_only_in(a, b) + classes_only_in(b, a);
  fail<UsageError>("{} and {} have different classes{}", a.owner, b.owner,
                   differences.empty() ? ": their order differs" : differences);
}

data::LoaderPtr adopt_training_classes(const nn::Model& model, const data::LoaderPtr& loader,
                                       ClassNames& known) {
  const ClassNames names = loader->dataset()->class_names();
  const Places places = places_among(names, known);
  // The known names may be those of a head that has been replaced since.
  const int64_t outputs = outputs_of(model);
  const bool are_current = std::ssize(known) == (outputs > 0 ? outputs : std::ssize(names));
  if (names.empty() || !are_current || !are_all_matched(places)) known = names;
  return names == known ? loader : relabelled(loader, known, places);
}

data::LoaderPtr with_known_classes(const nn::Model& model, const data::LoaderPtr& loader,
                                   const std::string& owner, const ClassList& known) {
  const ClassList data{owner, loader->dataset()->class_names()};
  if (data.names.empty() || data.names == known.names) return loader;
  if (known.names.empty()) return with_numbered_classes(loader, data, outputs_of(model));

  Places places = places_among(data.names, known.names);
  if (!are_all_matched(places)) {
    places = as_numbers(data.names, std::ssize(known.names));
    if (!are_all_matched(places) || parse_number(known.names[0])) refuse_classes(known, data);
    ClassNames meanings = data.names;
    for (size_t i = 0; i < places.size(); ++i) meanings[i] += " = " + known.names[places[i]];
    inform("the classes of {} are taken as places: {}", data.owner,
           on_one_line(first_few(meanings)));
  }
  return relabelled(loader, known.names, places);
}

void fit_head(const nn::Model& model, const data::Dataset& dataset, ClassNames& saved_classes,
              StateDict& weights) {
  const StateDict head = head_of(model);
  if (head.empty()) return;
  const ClassNames names = dataset.class_names();
  const int64_t outputs = outputs_of(model);
  const auto saved = weights.find(head.begin()->first);
  const int64_t saved_outputs =
      saved != weights.end() && saved->second.dim() > 0 ? saved->second.size(0) : 0;
  const bool are_named = std::ssize(saved_classes) == saved_outputs && saved_outputs > 0;
  const Places places = places_among(names, are_named ? saved_classes : ClassNames());
  if (saved_outputs == outputs && (!are_named || are_all_matched(places))) return;
  const int64_t classes = dataset.num_classes().value_or(std::ssize(names));
  if (saved_outputs > 0 && saved_outputs != outputs) {
    if (classes == 0) return;  // num_classes may be a slip, which loading will report.
    require<UsageError>(
        classes == outputs,
        "the training data have {} classes{}{}, but the model has {} outputs; set its num_classes",
        classes, names.empty() ? "" : ": ", on_one_line(first_few(names)), outputs);
  }

  const NoGrad no_grad;
  for (const auto& [name, own] : head) {
    const auto given = weights.find(name);
    const bool has_rows = given != weights.end() && std::ssize(places) <= outputs &&
                          given->second.dim() > 0 && given->second.size(0) == saved_outputs &&
                          saved_outputs > 0 &&
                          select(given->second, 0, 0).shape() == select(own, 0, 0).shape();
    const bool knows_any = std::ranges::count(places, unmatched) < std::ssize(places);
    weights[name] = has_rows && knows_any ? with_known_rows(own, given->second, places) : own;
  }
  const int64_t kept = std::ssize(places) - std::ranges::count(places, unmatched);
  inform("the head {} starts afresh{}", in_quotes(model.classifier_head().value_or("") + "*"),
         kept > 0 ? fmt::format(", but for the {} classes that the weights have too", kept) : "");
  saved_classes.clear();
}

}  // namespace stretto::tasks
