#include "onednn/library_threads.h"

#include <dlfcn.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "cpu/backend.h"
#include "onednn/imports.h"
#include "team.h"
#include "threads.h"

// Distributions build oneDNN for OpenMP, with no way to give it a thread pool, and OpenMP's threads
// would spin on the cores that ours need. It calls only six functions of OpenMP, so we answer
// those ourselves within our own calls, and pass them on at all other times.
namespace stretto::cpu::onednn {
namespace {

/// What oneDNN is told. `most` is 0 outside our calls.
struct Region {
  int most = 0;
  int seat = 0;
  int size = 1;
  bool is_parallel = false;
};

thread_local Region region;

using RegionBody = void (*)(void*);

struct OpenMp {
  void (*parallel)(RegionBody, void*, unsigned, unsigned) = nullptr;
  void (*barrier)() = nullptr;
  int (*max_threads)() = nullptr;
  int (*num_threads)() = nullptr;
  int (*thread_num)() = nullptr;
  int (*in_parallel)() = nullptr;
} openmp;

bool is_lent() { return region.most > 0; }

void region_run(RegionBody body, void* data, unsigned wanted, unsigned flags) {
  if (!is_lent()) return openmp.parallel(body, data, wanted, flags);
  const Region outer = region;
  const int size = outer.is_parallel ? 1 : wanted > 0 ? static_cast<int>(wanted) : outer.most;
  const pthread_t caller = pthread_self();
  const auto sit = [&](int seat) {
    std::optional<SignalsHeld> signals;
    if (pthread_equal(pthread_self(), caller) == 0) signals.emplace();
    const Region before =
        std::exchange(region, {outer.most, seat, size, outer.is_parallel || size > 1});
    body(data);
    region = before;
  };
  size > 1 ? team::run(size, team::Seating::all_at_once, std::cref(sit)) : sit(0);
}

void region_barrier() {
  if (!is_lent()) return openmp.barrier();
  if (region.size > 1) team::barrier();
}

int region_most() { return is_lent() ? region.most : openmp.max_threads(); }
int region_size() { return is_lent() ? region.size : openmp.num_threads(); }
int region_seat() { return is_lent() ? region.seat : openmp.thread_num(); }
int region_is_parallel() {
  return is_lent() ? static_cast<int>(region.is_parallel) : openmp.in_parallel();
}

bool answer_for_openmp() {
  std::map<std::string, void*> answers;
  bool has_originals = true;
  const auto answer = [&]<class Function>(const char* name, Function& original,
                                          std::type_identity_t<Function> ours) {
    original = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
    has_originals = has_originals && original != nullptr;
    answers[name] = reinterpret_cast<void*>(ours);
  };
  answer("GOMP_parallel", openmp.parallel, region_run);
  answer("GOMP_barrier", openmp.barrier, region_barrier);
  answer("omp_get_max_threads", openmp.max_threads, region_most);
  answer("omp_get_num_threads", openmp.num_threads, region_size);
  answer("omp_get_thread_num", openmp.thread_num, region_seat);
  answer("omp_in_parallel", openmp.in_parallel, region_is_parallel);

  const Imports imports(dnnl_version());
  const auto is_unanswered = [&](const auto& slot) {
    const std::string& name = slot.first;
    return (name.starts_with("GOMP_") || name.starts_with("omp_")) && !answers.contains(name);
  };
  if (!has_originals || !imports.slots().contains("GOMP_parallel") ||
      std::ranges::any_of(imports.slots(), is_unanswered))
    return false;
  // oneDNN must not be left calling into a plug-in that the host has unloaded.
  if (Dl_info own{}; dladdr(&openmp, &own) != 0)
    dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return imports.redirect(answers);
}

}  // namespace

bool LibraryThreads::lends_team() {
  static const bool answers = answer_for_openmp();
  return answers;
}

LibraryThreads::LibraryThreads() : previous_(lends_team() ? region.most : omp_get_max_threads()) {
  if (lends_team()) {
    region = {.most = thread_count(), .is_parallel = is_in_parallel()};
  } else {
    omp_set_num_threads(is_in_parallel() ? 1 : thread_count());
  }
}

LibraryThreads::~LibraryThreads() {
  if (lends_team()) {
    region.most = previous_;
  } else {
    omp_set_num_threads(previous_);
  }
}

}  // namespace stretto::cpu::onednn
