#include "loggers/logged_points.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace stretto {

int64_t LoggedPoints::read(const MissedSteps& steps, const std::set<std::string>& keys,
                           PointQueue& points) {
  constexpr int64_t enough = 10'000;
  std::ifstream file(path_, std::ios::binary);
  file.seekg(offset_);
  int64_t previous = -1;
  for (std::string line; std::getline(file, line);) {
    const auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto number = [&](const char* key) {
      const double value = row.contains(key) && row[key].is_number() ? row[key].get<double>() : -1;
      return value >= 0 && value < 0x1p40 ? value : -1;
    };
    const auto step = static_cast<int64_t>(number("time/batch"));
    if (step < steps.first) {
      if (previous < 0 && !file.eof()) offset_ += std::ssize(line) + 1;
      continue;
    }
    if (step > steps.last) break;
    if (step > previous && points.size() >= enough) return previous;
    previous = step;
    const double seconds = number("time/total");
    for (const auto& [key, value] : row.items()) {
      if (!keys.contains(key)) continue;
      points.push({key, value.is_number() ? value.get<double>() : NAN, step,
                   static_cast<int64_t>(number("time/epoch")), steps.run_start + seconds, seconds});
    }
  }
  return steps.last;
}

}  // namespace stretto
