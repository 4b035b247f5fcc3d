#include "profiler/system_sampler.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <ctime>
#include <fstream>
#include <mutex>
#include <sstream>

#include "core/stopwatch.h"

namespace stretto {
namespace {

/// The numbers on each line of the form "name: 1 2 3". A file that is not there has none.
std::map<std::string, std::array<double, 9>> read_proc(const char* path) {
  std::map<std::string, std::array<double, 9>> table;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.find(':') == std::string::npos) continue;
    std::ranges::replace(line, ':', ' ');
    std::istringstream words(line);
    std::string name;
    words >> name;
    for (double& number : table[name]) words >> number;
  }
  return table;
}

}  // namespace

SystemSampler::SystemSampler(const ProfilerOptions& options) : options_(options) {
  sample();
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!stop.stop_requested()) {
      never.wait_for(lock, stop,
                     std::chrono::duration<double>(options_.sys_prof_stats_thread_interval_seconds),
                     [] { return false; });
      if (!stop.stop_requested()) sample();
    }
  });
}

std::vector<TraceCounter> SystemSampler::stop() {
  thread_ = {};
  sample();
  return std::move(counters_);
}

void SystemSampler::add(const std::string& name, double value) {
  counters_.push_back({name, now_, value});
}

// A viewer shows a value from its time onward, so a rate goes at the start of its interval.
void SystemSampler::add_rate(const std::string& name, double total) {
  if (totals_.contains(name) && now_ > before_)
    counters_.push_back({name, before_, (total - totals_.at(name)) / (now_ - before_)});
  totals_[name] = total;
}

void SystemSampler::sample() {
  before_ = std::exchange(now_, unix_seconds());
  if (options_.sys_prof_cpu)
    add_rate("cpu/percent", 100 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  if (options_.sys_prof_memory) {
    auto system = read_proc("/proc/meminfo");
    add("memory/resident_bytes", read_proc("/proc/self/status")["VmRSS"][0] * 1024);
    add("memory/available_bytes", system["MemAvailable"][0] * 1024);
    add("memory/swapped_bytes", (system["SwapTotal"][0] - system["SwapFree"][0]) * 1024);
  }
  if (options_.sys_prof_disk) {
    auto io = read_proc("/proc/self/io");
    add_rate("disk/read_bytes_per_sec", io["read_bytes"][0]);
    add_rate("disk/write_bytes_per_sec", io["write_bytes"][0]);
  }
  if (!options_.sys_prof_net) return;
  for (const auto& [interface, numbers] : read_proc("/proc/net/dev")) {
    add_rate("network/" + interface + "/received_bytes_per_sec", numbers[0]);
    add_rate("network/" + interface + "/sent_bytes_per_sec", numbers[8]);
  }
}

}  // namespace stretto
