// What a host program may count on: failures that reach it, and memory that comes back.

#include <unistd.h>

#include <atomic>
#include <fstream>

#include "stretto/algorithms/all.h"
#include "stretto/nn/models.h"
#include "testing/files.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr bool is_sanitized = true;  // It holds freed memory back.
#else
constexpr bool is_sanitized = false;
#endif

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

int64_t entries_in(const char* directory) {
  return std::distance(fs::directory_iterator(directory), fs::directory_iterator());
}

struct HostFault : std::logic_error {
  using std::logic_error::logic_error;
};

/// Each has `fault` called at some point of the second batch or later.
std::map<std::string, TrainerOptions> runs_that_call(const std::function<void()>& fault) {
  std::map<std::string, TrainerOptions> runs;
  for (const Event event : {Event::after_forward, Event::eval_batch_end, Event::fit_end}) {
    runs[to_string(event)] = tiny_run("2ep");
    runs[to_string(event)].callbacks = {on_event(event, [=](State& state, Logger&) {
      if (state.timestamp.batch > 0) fault();
    })};
  }
  const auto failing = data::transformed(tiny_loader()->dataset(),
                                         {[=](const Tensor& x, data::SampleRandom& random) {
                                           if (random.epoch() > 0) fault();
                                           return x;
                                         }});
  for (const int64_t workers : {0, 3}) {
    TrainerOptions& options = runs["a dataset with workers: " + std::to_string(workers)] =
        tiny_run("2ep");
    options.train_dataloader = data::loader(failing, {.batch_size = 4, .num_workers = workers});
  }
  (runs["collate"] = tiny_run("2ep")).eval_dataloader =
      data::loader(tiny_loader()->dataset(), {.collate = [=](const std::vector<data::Sample>&) {
                     fault();
                     return Batch();
                   }});
  (runs["a gradient"] = tiny_run("2ep")).callbacks = {
      on_event(Event::after_loss, [=](State& state, Logger&) {
        state.loss = record("faulty", {state.loss}, state.loss.detach(),
                            [=](const Tensor& grad, const BackwardContext&) {
                              fault();
                              return Gradients{grad};
                            });
      })};
  return runs;
}

}  // namespace

TEST_CASE("what a user's code throws reaches the caller of fit as it is, and leaks nothing") {
  Trainer(tiny_run("1ep")).fit();
  const int64_t tensor_bytes = memory_stats().allocated_bytes;
  const int64_t files = entries_in("/proc/self/fd");
  for (const auto& [place, options] :
       runs_that_call([] { throw HostFault("the disk is on fire"); })) {
    INFO(place);
    Trainer trainer(options);
    CHECK(message_of<HostFault>([&] { trainer.fit(); }) == "the disk is on fire");
    CHECK((trainer.state().status == FitStatus::failed));
    CHECK((is_grad_enabled() && !autocast_type()));
  }
  for (const auto& [place, options] : runs_that_call([] { throw 42; })) {
    INFO(place);
    CHECK_THROWS_AS(Trainer(options).fit(), int);
  }
  CHECK(memory_stats().allocated_bytes == tensor_bytes);
  CHECK(entries_in("/proc/self/fd") == files);
}

TEST_CASE("a trainer whose fit has failed can fit again") {
  std::atomic<bool> is_broken = true;
  for (const auto& [place, options] : runs_that_call([&] {
         if (is_broken) throw HostFault("broken");
       })) {
    // The first never makes a batch, and the second leaves nothing to train.
    if (place == "collate" || place == "fit_end") continue;
    INFO(place);
    is_broken = true;
    Trainer trainer(options);
    CHECK_THROWS_AS(trainer.fit(), HostFault);
    is_broken = false;
    trainer.fit();
    CHECK(trainer.state().timestamp.batch == 4);
  }
}

TEST_CASE("a message handler that throws does no harm") {
  const MessageHandler previous =
      set_message_handler([](Severity, std::string_view) { throw HostFault("full"); });
  CHECK_NOTHROW(send_message(Severity::warning, "anything"));
  set_message_handler(previous);
}

TEST_CASE("creating and destroying 200 trainers leaves memory, threads and files flat") {
  const TempDir directory;
  const auto train_one = [&] {
    const auto images = data::synthetic(
        {.total_dataset_size = 4, .data_shape = {3, 8, 8}, .num_unique_samples_to_create = 4});
    Trainer({.model = nn::resnet_cifar({.depth = 8}),
             .train_dataloader = data::loader(images, {.batch_size = 4, .num_workers = 2}),
             .eval_dataloader = data::loader(images, {.batch_size = 4}),
             .max_duration = "1ep",
             .algorithms = {algorithms::blurpool()},
             .loggers = {in_memory_logger()},
             .run_directory = directory.path()})
        .fit();
  };
  const int trainers = is_sanitized ? 20 : 200;
  for (int i = 0; i < 10; ++i) train_one();
  const MemoryStats early = memory_stats();
  const int64_t resident = resident_bytes();
  const int64_t threads = entries_in("/proc/self/task");
  const int64_t files = entries_in("/proc/self/fd");
  for (int i = 0; i < trainers; ++i) train_one();
  MESSAGE("resident memory grew by ", (resident_bytes() - resident) / 1024, " KiB, from ",
          resident / 1024);
  CHECK(memory_stats().allocated_bytes == early.allocated_bytes);
  CHECK(entries_in("/proc/self/task") <= threads + 4);  // Those just joined may still be listed.
  CHECK(entries_in("/proc/self/fd") == files);
  // One trainer's weights and state take a megabyte.
  if (!is_sanitized) CHECK(resident_bytes() - resident < 4 << 20);
}

TEST_CASE("empty_cache returns free pages, even from a segment that is partly in use") {
  constexpr int64_t mebibyte = 1 << 20;
  empty_cache();
  ones({64 * mebibyte}, {.dtype = DType::uint8});
  const Tensor pinning = ones({mebibyte}, {.dtype = DType::uint8});
  const int64_t before = resident_bytes();
  empty_cache();
  CHECK(before - resident_bytes() > 56 * mebibyte);
  CHECK(sum(pinning).item() == mebibyte);
}

}  // namespace stretto::testing
