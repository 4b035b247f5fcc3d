#include <cmath>

#include "core/check.h"
#include "core/text.h"
#include "json_text.h"
#include "loggers/client_settings.h"
#include "loggers/tracker.h"

namespace stretto {
namespace {

constexpr const char* wandb_service = "Weights & Biases";

constexpr const char* resume_status_query =
    "query RunResumeStatus($project: String, $entity: String, $name: String!) {"
    " model(name: $project, entityName: $entity) {"
    " bucket(name: $name, missingOk: true) { id summaryMetrics historyLineCount historyTail } } }";

constexpr const char* upsert_mutation =
    "mutation UpsertBucket($name: String, $project: String, $entity: String, $groupName: String,"
    " $displayName: String, $config: JSONString, $tags: [String!]) {"
    " upsertBucket(input: {name: $name, modelName: $project, entityName: $entity,"
    " groupName: $groupName, displayName: $displayName, config: $config, tags: $tags}) {"
    " bucket { id name project { name entity { name } } } } }";

/// The history's own dialect of JSON has bare NaN and Infinity.
std::string history_row(const MetricValues& values) {
  std::string row;
  for (const auto& [key, value] : values) {
    const std::string text = std::isfinite(value) ? json_number(value)
                             : std::isnan(value)  ? "NaN"
                             : value > 0          ? "Infinity"
                                                  : "-Infinity";
    row += fmt::format("{}{}:{}", row.empty() ? "" : ",", json_string(key), text);
  }
  return "{" + row + "}";
}

/// The numbers in such a row, or none if it is not one.
MetricValues read_history_row(const nlohmann::json& row) {
  std::string text = row.is_string() ? row.get<std::string>() : "";
  for (const std::string word : {"-Infinity", "Infinity", "NaN"}) {
    for (size_t at = 0; (at = text.find(word, at + 1)) != std::string::npos;) {
      if (text[at - 1] == ':' || text[at - 1] == ' ') text.replace(at, word.size(), "null");
    }
  }
  const auto parsed = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  MetricValues values;
  if (!parsed.is_object()) return values;
  for (const auto& [key, value] : parsed.items()) {
    if (value.is_number() || value.is_null())
      values[key] = value.is_null() ? NAN : value.get<double>();
  }
  return values;
}

class Wandb : public Tracker {
 public:
  Wandb(const WandbOptions& options, const ClientSettings& client)
      : Tracker(wandb_service, address(options.base_url, "WANDB_BASE_URL",
                                       client.text("WANDB_BASE_URL", "https://api.wandb.ai"))),
        options_(options),
        given_id_(client.text("WANDB_RUN_ID")) {
    credentials().user = std::string("api");
    credentials().password = secret("WANDB_API_KEY", client.text("WANDB_API_KEY"), true);
    options_.project = either(options.project, client.text("WANDB_PROJECT", "uncategorized"));
    options_.entity = either(options.entity, client.text("WANDB_ENTITY"));
    options_.group = either(options.group, client.text("WANDB_RUN_GROUP"));
    options_.name = either(options.name, client.text("WANDB_NAME"));
    if (const std::string tags = client.text("WANDB_TAGS"); options.tags.empty() && !tags.empty())
      options_.tags = split(tags, ',');
    require<UsageError>(given_id_.find_first_of(":;,#?/'") == std::string::npos,
                        "{} cannot have any of : ; , # ? / '", client.origin("WANDB_RUN_ID"));
  }

  void open(const std::string& run_id, const std::string& run_name) override {
    id_ = either(given_id_, run_id);
    Json before = graphql("RunResumeStatus", resume_status_query, {})["model"]["bucket"];
    lines_ = before["historyLineCount"].is_number() ? before["historyLineCount"].get<int64_t>() : 0;
    summary_ = read_history_row(before["summaryMetrics"]);
    const Json tail = Json::parse(
        before["historyTail"].is_string() ? before["historyTail"].get<std::string>() : "", nullptr,
        false);
    last_row_ = tail.is_array() && !tail.empty() ? read_history_row(tail.back()) : MetricValues();

    Json project =
        graphql("UpsertBucket", upsert_mutation,
                {{"displayName", options_.name.empty() ? run_name : options_.name},
                 {"groupName", text_or_null(options_.group)},
                 {"tags", options_.tags.empty()
                              ? Json()
                              : Json(options_.tags)}})["upsertBucket"]["bucket"]["project"];
    options_.project = project["name"].get<std::string>();
    options_.entity = project["entity"]["name"].get<std::string>();
  }

  bool needs_whole_steps() const override { return true; }

  bool has(const MetricPoint& point) const override {
    const auto last = last_row_.find("_step");
    const auto step = static_cast<double>(point.step);
    return last != last_row_.end() &&
           (step < last->second || (step == last->second && last_row_.contains(point.key)));
  }

  void send_parameters(const std::map<std::string, std::string>& values) override {
    Json config = Json::object();
    for (const auto& [key, text] : values) {
      const Json typed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
      config[key]["value"] = typed.is_number() || typed.is_boolean() ? typed : Json(text);
    }
    graphql("UpsertBucket", upsert_mutation, {{"config", dump(config)}});
  }

  // Each line has its place in the file, so one that is sent twice does no harm.
  void send_metrics(const std::vector<MetricPoint>& points) override {
    std::vector<std::string> rows;
    MetricValues row;
    for (size_t i = 0; i < points.size(); ++i) {
      const MetricPoint& point = points[i];
      row[point.key] = point.value;
      if (i + 1 < points.size() && points[i + 1].step == point.step) continue;
      row["_step"] = static_cast<double>(point.step);
      row["_runtime"] = point.run_seconds;
      row["_timestamp"] = point.unix_time;
      rows.push_back(history_row(row));
      for (const auto& [key, value] : std::exchange(row, {})) summary_[key] = value;
    }
    stream({{"files",
             {{"wandb-history.jsonl", {{"offset", lines_}, {"content", rows}}},
              {"wandb-summary.json",
               {{"offset", 0}, {"content", Json::array({history_row(summary_)})}}}}}});
    lines_ += std::ssize(rows);
  }

  void show_life() override { stream(Json::object()); }

  void finish(FitStatus status) override {
    stream({{"complete", true},
            {"exitcode", status == FitStatus::failed   ? 1
                         : status == FitStatus::paused ? 255
                                                       : 0}});
  }

 private:
  Json graphql(const char* operation, const char* query, Json variables) {
    variables["name"] = id_;
    variables["project"] = options_.project;
    variables["entity"] = text_or_null(options_.entity);
    Json reply = call("/graphql",
                      {{"query", query}, {"variables", variables}, {"operationName", operation}});
    if (!reply["errors"].empty())
      fail("{} was refused: {}", operation,
           in_quotes(without_keys(dump(reply["errors"][0]["message"]))));
    return reply["data"];
  }

  void stream(const Json& body) {
    const auto segment = [](const std::string& name) { return percent_encoded(name, " /?#"); };
    call(fmt::format("/files/{}/{}/{}/file_stream", segment(options_.entity),
                     segment(options_.project), segment(id_)),
         body);
  }

  WandbOptions options_;
  std::string given_id_;
  std::string id_;
  int64_t lines_ = 0;
  MetricValues summary_;
  MetricValues last_row_;  // Of those that the run had when it was opened.
};

}  // namespace

std::vector<Option> WandbOptions::describe() {
  return with_delivery({{"project", project, "By default WANDB_PROJECT, or uncategorized"},
                        {"entity", entity, "By default WANDB_ENTITY, or the key's own"},
                        {"name", name, "By default WANDB_NAME, or the run's"},
                        {"group", group, "By default WANDB_RUN_GROUP"},
                        {"tags", tags, "By default WANDB_TAGS"},
                        {"base_url", base_url, "By default WANDB_BASE_URL, or the hosted service"}},
                       delivery);
}

LoggerDestinationPtr wandb_logger(const WandbOptions& options) {
  const ClientSettings client = ClientSettings::of_wandb();
  const std::string mode = lowercase(client.text("WANDB_MODE", "online"));
  if (mode == "offline" || mode == "dryrun" || mode == "disabled")
    return turned_off_logger(wandb_service, client.origin("WANDB_MODE") + " is " + mode);
  require<UsageError>(mode == "online" || mode == "run" || mode == "shared",
                      "{} is {}, and must be online, offline or disabled",
                      client.origin("WANDB_MODE"), in_quotes(mode));
  if (client.flag("WANDB_DISABLED", false))
    return turned_off_logger(wandb_service, client.origin("WANDB_DISABLED") + " is set");
  return remote_logger("WandBLogger", std::make_unique<Wandb>(options, client), options.delivery);
}

}  // namespace stretto
