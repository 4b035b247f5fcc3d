#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "nn/config_file.h"
#include "report/chart.h"
#include "report/review.h"
#include "stretto/data/masks.h"

namespace stretto::recipes {
namespace {

constexpr size_t largest_matrix = 30;
constexpr size_t most_rows = 50;

struct ClassRow {
  int64_t label;
  std::string name;
  int64_t wanted;
  int64_t predicted;
  int64_t right;

  double recall() const {
    return wanted > 0 ? static_cast<double>(right) / static_cast<double>(wanted) : 1;
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClassRow, label, name, wanted, predicted, right)  // NOLINT

using ClassRows = std::vector<ClassRow>;
using Confusions = std::vector<std::array<int64_t, 3>>;

std::string percent(int64_t part, int64_t whole) {
  return whole > 0
             ? fmt::format("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(whole))
             : "&ndash;";
}

std::string class_table(ClassRows rows, const std::string& kind) {
  const bool has_masks = kind == "mask";
  const bool is_cut = rows.size() > most_rows;
  if (is_cut) std::ranges::stable_sort(rows, {}, &ClassRow::recall);
  std::string html = fmt::format(
      R"(<div><h3>{}</h3><div class="wide"><table class="scores"><tr><th>Class<th>{}<th>Precision<th>Recall<th>{})",
      is_cut ? fmt::format("The {} of {} classes with the lowest recall", most_rows, rows.size())
             : "By class",
      has_masks        ? "Pixels"
      : kind == "tags" ? "Words"
                       : "Examples",
      has_masks ? "IoU" : "F1");
  rows.resize(std::min(rows.size(), most_rows));
  for (const ClassRow& row : rows) {
    const int64_t either = row.wanted + row.predicted;
    html += fmt::format(
        "\n<tr><td>{}{}<td>{}<td>{}<td>{}<td>{}",
        has_masks ? fmt::format(R"(<span class="colour" style="background:#{:02x}"></span>)",
                                fmt::join(data::mask_colour(row.label), ""))
                  : "",
        escaped(row.name), row.wanted, percent(row.right, row.predicted),
        percent(row.right, row.wanted),
        has_masks ? percent(row.right, either - row.right) : percent(2 * row.right, either));
  }
  return html + "</table></div></div>\n";
}

std::string confusion_matrix(const ClassRows& rows, const Confusions& confusions, bool in_shares) {
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  for (const auto& [wanted, predicted, count] : confusions) counts[{wanted, predicted}] = count;
  std::string html = fmt::format(
      R"(<div><h3>Confusion matrix</h3><p>Each row is a true class, and each column a predicted one.{}</p><div class="wide"><table class="matrix"><tr><td>)",
      in_shares ? " The numbers are percent of the row." : "");
  for (const ClassRow& column : rows)
    html += fmt::format(R"(<th scope="col"><span>{}</span>)", escaped(column.name));
  for (const ClassRow& row : rows) {
    html += fmt::format("\n<tr><th scope=\"row\">{}", escaped(row.name));
    for (const ClassRow& column : rows) {
      const int64_t count = counts[{row.label, column.label}];
      const double share =
          static_cast<double>(count) / static_cast<double>(std::max<int64_t>(row.wanted, 1));
      const int64_t shown = in_shares ? std::llround(100 * share) : count;
      html += shown == 0 ? "<td>"
                         : fmt::format(R"html(<td style="background:rgb({} / {:.2f})">{})html",
                                       row.label == column.label ? "0 114 178" : "213 94 0",
                                       0.1 + 0.55 * share, shown);
    }
  }
  return html + "</table></div></div>\n";
}

std::string commonest_confusions(const ClassRows& rows, Confusions confusions) {
  std::map<int64_t, std::string> names;
  for (const ClassRow& row : rows) names[row.label] = row.name;
  std::erase_if(confusions, [](const auto& cell) { return cell[0] == cell[1]; });
  std::ranges::stable_sort(confusions, {}, [](const auto& cell) { return -cell[2]; });
  confusions.resize(std::min(confusions.size(), most_rows));
  std::string html =
      R"(<div><h3>The commonest confusions</h3><div class="wide"><table class="scores"><tr><th>True class<th>Predicted<th>Times)";
  for (const auto& [wanted, predicted, count] : confusions)
    html += fmt::format("\n<tr><td>{}<td>{}<td>{}", escaped(names[wanted]),
                        escaped(names[predicted]), count);
  return html + "</table></div></div>\n";
}

std::string mistake_card(const nn::Config& mistake, const std::string& kind) {
  const auto text = [&](const char* key) { return escaped(mistake.value(key, "")); };
  const auto severity = mistake.at("severity").get<double>();
  std::string html = "<figure><div>";
  for (const nn::Config& image : mistake.value("images", nn::Config::array()))
    html += fmt::format(R"(<img alt="{}" src="data:image/jpeg;base64,{}">)", text("source"),
                        escaped(image.get<std::string>()));
  html +=
      mistake.contains("text")
          ? fmt::format(R"(</div><blockquote dir="auto">{}</blockquote><figcaption>)", text("text"))
          : "</div><figcaption>";
  if (kind == "mask") {
    html += fmt::format("{:.1f}% of the pixels are wrong", 100 * severity);
  } else if (kind == "pair") {
    html += fmt::format("Their cosine is {:.3f}", 1 - severity);
  } else {
    html +=
        fmt::format("True: <b>{}</b><br>Predicted: <b>{}</b>{}", text("wanted"), text("predicted"),
                    kind == "numbers" ? "" : fmt::format(" ({:.0f}% sure)", 100 * severity));
  }
  return html + fmt::format("<small>{}</small></figcaption></figure>\n", text("source"));
}

std::string mistake_cards(const nn::Config& review, const std::string& kind) {
  const nn::Config& mistakes = review.at("mistakes");
  if (mistakes.empty()) return "<p>The model made no mistake on them.</p>\n";
  std::string html = fmt::format(
      R"(<h3>{}</h3><div class="mistakes {}">)",
      kind == "mask"      ? "The worst images, each with its true mask and then the predicted one"
      : kind == "pair"    ? "The pairs that the model finds least alike"
      : kind == "numbers" ? "The largest errors"
                          : "The most confident mistakes",
      kind == "mask"                 ? "masks"
      : mistakes[0].contains("text") ? "texts"
                                     : "images");
  for (const nn::Config& mistake : mistakes) html += mistake_card(mistake, kind);
  return html + "</div>\n";
}

}  // namespace

std::string review_section(const std::filesystem::path& run, const std::string& run_name) {
  if (!nn::is_file(run / review_name)) return {};
  return nn::read_config(run / review_name, [&](const nn::Config& review) {
    const auto kind = review.at("kind").get<std::string>();
    const auto rows = review.at("classes").get<ClassRows>();
    const auto confusions = review.at("confusions").get<Confusions>();
    std::string html =
        fmt::format("<h2>How {} does on {} validation examples</h2>\n<div class=\"tables\">",
                    escaped(run_name), review.at("samples").get<int64_t>());
    if (!confusions.empty())
      html += rows.size() <= largest_matrix ? confusion_matrix(rows, confusions, kind == "mask")
                                            : commonest_confusions(rows, confusions);
    if (!rows.empty()) html += class_table(rows, kind);
    return html + "</div>\n" + mistake_cards(review, kind);
  });
}

}  // namespace stretto::recipes
