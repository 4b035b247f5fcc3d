#include "local_ranks.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "runtime/launching.h"
#include "stretto/trainer/trainer.h"
#include "tasks/yaml.h"

namespace stretto::recipes {
namespace {

constexpr double seconds_after_failure = 10;  // For the other ranks to end by themselves.
// The cause is known then, and ranks that are still joining could not learn of it.
constexpr double seconds_after_death = 2;

/// Removes the flag and its value. A wrong one stays, for the parser to explain.
std::optional<int> take_rank_count(std::vector<std::string>& words) {
  const auto flag = std::ranges::find_if(words, [](const std::string& word) {
    return word == "--ranks" || word.starts_with("--ranks=");
  });
  if (flag == words.end()) return std::nullopt;
  const auto last = *flag == "--ranks" ? flag + 1 : flag;
  if (last == words.end()) return std::nullopt;
  const double count = parse_number(last->substr(last->find('=') + 1)).value_or(0);
  if (count < 2 || count > most_local_ranks || count != std::floor(count)) return std::nullopt;
  words.erase(flag, last + 1);
  return static_cast<int>(count);
}

/// The words that stood before the program's `arguments` when the process began. They are more than
/// its name if it was started through the dynamic loader, which /proc/self/exe then is.
std::vector<std::string> words_before(std::span<const char* const> arguments, const char* name) {
  std::ifstream file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  if (words.size() <= arguments.size() ||
      !std::ranges::equal(arguments, std::span(words).last(arguments.size())))
    return {name};  // The program has made up its arguments.
  words.resize(words.size() - arguments.size());
  return words;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t start_rank(std::vector<std::string> words, const std::map<std::string, std::string>& own,
                 const sigset_t& mask) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!own.contains(std::string(*entry, std::strcspn(*entry, "="))))
      variables.emplace_back(*entry);
  }
  for (const auto& [name, value] : own) variables.push_back(fmt::format("{}={}", name, value));
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(variables);
  const pid_t parent = getpid();
  const pid_t child = fork();
  require(child >= 0, "cannot start a rank: {}", std::strerror(errno));
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (getppid() == parent) execve(program.c_str(), arguments.data(), environment.data());
  _exit(1);
}

/// Returns the status of the first that fails.
int wait_for_ranks(std::map<pid_t, int> running, const sigset_t& signals) {
  int result = 0;
  int passed_on = 0;
  std::optional<Stopwatch> since_failure;
  double grace = seconds_after_failure;
  while (!running.empty()) {
    const timespec tick{0, 200'000'000};
    int signal = sigtimedwait(&signals, nullptr, &tick);
    if (since_failure && since_failure->seconds() > grace) signal = SIGKILL;
    if (signal > 0 && signal != SIGCHLD) {
      passed_on = signal;
      for (const auto& [process, rank] : running) kill(process, signal);
    }
    std::erase_if(running, [&](const auto& entry) {
      int status = 0;
      if (waitpid(entry.first, &status, WNOHANG) == 0) return false;
      const int by = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
      if (by != 0 && by != passed_on) {
        fmt::print(stderr, "error: rank {} was ended by signal {} ({})\n", entry.second, by,
                   strsignal(by));
        grace = seconds_after_death;
      }
      if (result == 0) result = by == 0 ? WEXITSTATUS(status) : by == passed_on ? 128 + by : 1;
      return true;
    });
    if (result != 0 && !since_failure) since_failure.emplace();
  }
  return result;
}

}  // namespace

std::optional<int> run_local_ranks(int argc, const char* const* argv) {
  if (argc < 2) return std::nullopt;
  const std::span arguments(argv + 1, argv + argc);
  std::vector<std::string> words(arguments.begin(), arguments.end());
  const std::optional<int> count = take_rank_count(words);
  if (!count) return std::nullopt;
  const std::vector<std::string> start = words_before(arguments, argv[0]);
  words.insert(words.begin(), start.begin(), start.end());
  require<UsageError>(!is_one_of_ranks(),
                      "--ranks starts the ranks itself, so use it without another launcher");
  sigset_t signals{};
  sigset_t before{};
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGCHLD}) sigaddset(&signals, signal);
  std::signal(SIGCHLD, SIG_DFL);  // Ignored, it would leave no status to wait for.
  pthread_sigmask(SIG_BLOCK, &signals, &before);

  const LocalRankStore store;
  std::map<pid_t, int> running;
  for (int rank = 0; rank < *count; ++rank) {
    running[start_rank(words,
                       {{"RANK", std::to_string(rank)},
                        {"LOCAL_RANK", std::to_string(rank)},
                        {"WORLD_SIZE", std::to_string(*count)},
                        {"MASTER_ADDR", "127.0.0.1"},
                        {"MASTER_PORT", store.port},
                        {"TORCHELASTIC_USE_AGENT_STORE", "True"},
                        {"GLOO_SOCKET_IFNAME", ""},
                        {"STRETTO_ALONE", "0"}},
                       before)] = rank;
  }
  const int status = wait_for_ranks(running, signals);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return status;
}

double timeout_to_join(int argc, const char* const* argv) {
  constexpr std::string_view key = "dist_timeout";
  std::string in_file;
  std::string given;
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word.starts_with(key) && word.substr(key.size()).starts_with('='))
      given = word.substr(key.size() + 1);
    std::error_code ignored;
    if ((word != "-f" && word != "--file") || i + 1 == argc ||
        !std::filesystem::is_regular_file(argv[i + 1], ignored))
      continue;
    try {
      const yaml::Node recipe = yaml::parse_document(read_file(argv[i + 1], 1 << 20), argv[i + 1]);
      if (const yaml::Node* node = recipe.find(std::string(key))) in_file = node->text;
    } catch (const Error&) {  // NOLINT(*-empty-catch): the command will say what is wrong with it.
    }
  }
  const double seconds = parse_number(given.empty() ? in_file : given).value_or(0);
  return seconds > 0 ? seconds : TrainerOptions().dist_timeout;
}

}  // namespace stretto::recipes
