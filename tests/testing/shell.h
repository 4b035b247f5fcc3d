#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "stretto/cli/command_line.h"
#include "testing/checks.h"
#include "testing/files.h"

namespace stretto::testing {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

class Redirection {
 public:
  Redirection(int descriptor, const std::string& path)
      : descriptor_(descriptor), original_(dup(descriptor)) {
    std::cout.flush();
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dup2(file, descriptor);
    close(file);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    std::fflush(nullptr);
    dup2(original_, descriptor_);
    close(original_);
  }

 private:
  int descriptor_;
  int original_;
};

/// A working directory with a small MNIST in "data".
class Shell {
 public:
  Shell() {
    fs::current_path(directory.path());
    write_mnist(data_, 40);
    fs::create_directory_symlink(data_.path(), "data");
  }
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell() {
    std::error_code ignored;
    fs::current_path(previous_, ignored);
  }

  Outcome run(const Strings& arguments) const {
    std::vector<const char*> argv{"stretto"};
    for (const std::string& argument : arguments) argv.push_back(argument.c_str());
    int status = 0;
    {
      const Redirection out(STDOUT_FILENO, data_ / "out");
      const Redirection err(STDERR_FILENO, data_ / "err");
      status = recipes::run_command_line(static_cast<int>(argv.size()), argv.data(), registry);
    }
    return {status, data_.read("out"), data_.read("err")};
  }

  Outcome train(const Strings& more) const {
    Strings arguments{"train", "-f", "classify_mnist_cpu", "train_batch_size=20",
                      "max_duration=1ep"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run(arguments);
  }

  TempDir directory;
  recipes::Registry registry = recipes::builtin_registry();

 private:
  TempDir data_;
  fs::path previous_ = fs::current_path();
  Variable no_run_directory_{"STRETTO_RUN_DIRECTORY", ""};
};

}  // namespace stretto::testing
