#include "cudnn/runner.h"

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>

#include "allocator.h"
#include "capture.h"
#include "core/check.h"
#include "cudnn/handle.h"
#include "status.h"
#include "streams.h"

namespace stretto::cuda::cudnn {
namespace {

constexpr size_t most_cached_plans = 4096;
constexpr size_t most_candidates = 20;
constexpr int timed_runs = 8;

using PlanKey = std::vector<int64_t>;

PlanKey key_of(const Job& job, const KernelPolicy& policy) {
  std::vector<int64_t> numbers = job.key;
  numbers.insert(numbers.end(),
                 {static_cast<int64_t>(job.arithmetic.dtype), policy.workspace_bytes});
  for (const bool flag :
       {policy.tf32, policy.deterministic, policy.autotune, policy.direct_convolution})
    numbers.push_back(flag ? 1 : 0);
  return numbers;
}

class Executor {
 public:
  Executor(Stream stream, const Job& job) : handle_(stream), stream_(stream), job_(job) {}

  void execute(const Plan& plan) const {
    const Tensor workspace = scratch({plan.workspace_bytes}, DType::uint8, stream_);
    check(api().execute(handle_.get(), plan.descriptor.handle(),
                        describe_arguments(job_.addresses, workspace).handle()));
  }

  /// Executes the best plan that works, and returns it.
  Plan find_plan(const KernelPolicy& policy) const {
    const auto candidates = [&](size_t most) {
      const RelaxedCapture relaxed;
      return make_plans(job_.describe(), job_.arithmetic, {handle_.get()}, policy, most);
    };
    Plan best = policy.autotune ? fastest(candidates(most_candidates)) : candidates(1).front();
    try {
      execute(best);
      return best;
    } catch (const Error&) {
      for (const Plan& plan : candidates(most_candidates)) {
        if (succeeds(plan)) return plan;
      }
      throw;
    }
  }

 private:
  bool succeeds(const Plan& plan) const {
    try {
      execute(plan);
      return true;
    } catch (const OutOfMemory&) {
      return false;
    } catch (const Refusal&) {
      return false;
    }
  }

  Plan fastest(const std::vector<Plan>& plans) const {
    std::vector<double> seconds(plans.size(), std::numeric_limits<double>::infinity());
    for (size_t i = 0; i < plans.size(); ++i) {
      if (!succeeds(plans[i])) continue;  // This run also loads its code.
      const Event start(stream_, Event::Timing::with);
      for (int run = 0; run < timed_runs; ++run) execute(plans[i]);
      seconds[i] = Event(stream_, Event::Timing::with).seconds_since(start);
    }
    return plans[std::ranges::min_element(seconds) - seconds.begin()];
  }

  Handle handle_;
  Stream stream_;
  const Job& job_;
};

/// One stream's plans. Only one thread at a time may use them.
class Runner {
 public:
  explicit Runner(Stream /*home*/) {}

  void run(const Job& job, Stream stream) {
    const std::scoped_lock lock(mutex_);
    Capture* capture = Capture::on(stream);
    const Executor executor(stream, job);
    KernelPolicy policy = kernel_policy();
    policy.autotune = policy.autotune && !policy.deterministic;
    // A capture can use a plan that was timed before, but cannot time one.
    if (capture != nullptr && !plans_.contains(key_of(job, policy))) policy.autotune = false;

    const PlanKey key = key_of(job, policy);
    if (plans_.contains(key)) {
      executor.execute(*plans_.at(key));
    } else {
      if (plans_.size() >= most_cached_plans) plans_.clear();
      plans_.emplace(key, std::make_shared<const Plan>(executor.find_plan(policy)));
    }
    if (capture != nullptr) capture->kept_alive.push_back(plans_.at(key));
  }

 private:
  std::mutex mutex_;
  std::map<PlanKey, std::shared_ptr<const Plan>> plans_;
};

}  // namespace

void run_job(const Job& job, Stream stream) { state_for<Runner>(stream).run(job, stream); }

}  // namespace stretto::cuda::cudnn
