#include "report/summary.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "report/chart.h"
#include "stretto/recipes/registry.h"
#include "tasks/options.h"

namespace stretto::recipes {
namespace {

std::string metric_in(const std::string& key) { return key.substr(key.rfind('/') + 1); }

/// Of Stretto's own metrics, in the order in which they are listed.
const std::vector<std::pair<std::string, Comparison>>& known_metrics() {
  static const auto all = [] {
    std::vector<std::pair<std::string, Comparison>> found;
    for (const Component& component : builtin_registry().metrics.components()) {
      const auto metric = tasks::make<MetricPtr>(component);
      found.emplace_back(metric->name(), metric->direction());
    }
    found.emplace_back("Loss", Comparison::less);
    return found;
  }();
  return all;
}

/// Null if it is not known which way the metric improves.
const Measurement* best_of(const RunHistory& run, const std::string& key) {
  const auto known = std::ranges::find(known_metrics(), metric_in(key),
                                       &std::pair<std::string, Comparison>::first);
  const std::string told = metric_in(run.setting("save_best_metric")) == metric_in(key)
                               ? run.setting("save_best_comp")
                               : "";
  const bool is_told = told == "less" || told == "greater";
  if (!is_told && known == known_metrics().end()) return nullptr;
  const std::vector<Measurement>& series = run.series.at(key);
  return (is_told ? told == "less" : known->second == Comparison::less)
             ? &*std::ranges::min_element(series, {}, &Measurement::value)
             : &*std::ranges::max_element(series, {}, &Measurement::value);
}

/// Empty if the run has not logged it.
std::string key_of_metric(const RunHistory& run, const std::string& name) {
  for (const std::string& key : {"metrics/eval/" + name, "metrics/" + name, name}) {
    if (!name.empty() && run.series.contains(key)) return key;
  }
  return {};
}

const Measurement* kept_evaluation(const RunHistory& run) {
  const std::string key = key_of_metric(run, run.setting("save_best_metric"));
  return key.empty() ? nullptr : best_of(run, key);
}

/// The one that people would quote.
std::string main_key(const RunHistory& run) {
  for (const char* name : {"MeanIoU", "EntityF1Score"}) {
    if (std::string key = key_of_metric(run, name); !key.empty()) return key;
  }
  for (const auto& [name, direction] : known_metrics()) {
    if (std::string key = key_of_metric(run, name); !key.empty()) return key;
  }
  return {};
}

std::string main_settings(const RunHistory& run) {
  const std::string optimizer = run.setting("optimizers");
  const std::string dataset = "train_dataset." + run.setting("train_dataset") + ".";
  std::vector<std::string> parts;
  const auto add = [&](const char* before, const std::string& path, const char* after) {
    const std::string value = run.setting(path);
    if (!value.empty() && value != "-1" && value != "none")
      parts.push_back(fmt::format("{}{}{}", before, value, after));
  };
  add("", "max_duration", "");
  add("batches of ", "train_batch_size", "");
  add("", "optimizers", "");
  add("rate ", "optimizers." + optimizer + ".lr", "");
  add("", "schedulers", "");
  add("", dataset + "crop_size", " pixels");
  add("image size ", dataset + "image_size", "");
  add("up to ", dataset + "max_seq_len", " tokens");
  add("balanced by ", "balance", "");
  add("", "algorithms", "");
  add("", "precision", "");
  add("seed ", "seed", "");
  return join(parts, " \u00B7 ");
}

}  // namespace

std::string title_of(const std::string& key) {
  if (key == loss_key) return "Training loss";
  const size_t label = key.find('/') + 1;
  const size_t name = key.rfind('/') + 1;
  return name > label
             ? fmt::format("{} ({})", key.substr(name), key.substr(label, name - label - 1))
             : key.substr(name);
}

double final_value(const RunHistory& run, const std::string& key) {
  const std::vector<Measurement>& series = run.series.at(key);
  const Measurement* kept = key == loss_key ? nullptr : kept_evaluation(run);
  const auto found = kept != nullptr ? std::ranges::find(series, kept->epochs, &Measurement::epochs)
                                     : series.end();
  return (found != series.end() ? *found : series.back()).value;
}

std::string run_card(const RunHistory& run, const std::string& marker) {
  std::string html =
      fmt::format(R"(<section class="card"><h2>{}{}</h2><dl>)", marker, escaped(run.name));
  const auto add = [&](const char* term, const std::string& text, const std::string& joint = "",
                       const std::string& more = "") {
    if (!text.empty())
      html += fmt::format("<dt>{}<dd>{}", term, escaped(more.empty() ? text : text + joint + more));
  };
  add("Model", run.setting("model"), ", from ", run.setting("load_path"));
  add("Task", run.setting("task"));
  add("Data", run.setting("train_dataset"), ", in ",
      run.setting("train_dataset." + run.setting("train_dataset") + ".datadir"));
  add("Settings", main_settings(run));
  const std::string key = main_key(run);
  if (const Measurement* best = key.empty() ? nullptr : best_of(run, key)) {
    html += fmt::format(
        "<dt>Best score<dd><b>{} {:#.4g}</b>, after {:.3g} of {:.3g} epochs and {:.0f} seconds",
        escaped(metric_in(key)), best->value, best->epochs, run.epochs, best->seconds);
    if (const Measurement* kept = kept_evaluation(run))
      add("Weights", fmt::format("Those with the best {}, after {:.3g} epochs, when {} was {:#.4g}",
                                 run.setting("save_best_metric"), kept->epochs, metric_in(key),
                                 final_value(run, key)));
  }
  return html + "</dl></section>\n";
}

std::string differing_settings(const std::vector<RunHistory>& runs) {
  std::set<std::string> paths;
  for (const RunHistory& run : runs) {
    for (const auto& [path, value] : run.settings) {
      const auto differs = [&, &own = path, &text = value](const RunHistory& other) {
        // Of a component that the other run lacks, the name says enough.
        const std::string component = own.substr(0, own.rfind('.') + 1);
        const auto sibling = other.settings.lower_bound(component);
        return sibling != other.settings.end() && sibling->first.starts_with(component) &&
               other.setting(own) != text;
      };
      if (path != "run_name" && std::ranges::any_of(runs, differs)) paths.insert(path);
    }
  }
  if (paths.empty()) return {};
  std::string html =
      R"(<h2>Where the settings differ</h2><div class="wide"><table class="settings"><tr><th>Setting)";
  for (const RunHistory& run : runs) html += "<th>" + escaped(run.name);
  for (const std::string& path : paths) {
    html += "\n<tr><td>" + escaped(path);
    for (const RunHistory& run : runs) html += "<td>" + escaped(run.setting(path));
  }
  return html + "</table></div>\n";
}

}  // namespace stretto::recipes
