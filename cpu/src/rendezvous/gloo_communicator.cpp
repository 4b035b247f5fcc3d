#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "core/check.h"
#include "core/collectives.h"
#include "core/text.h"
#include "cpu/ranks.h"
#include "host_processors.h"
#include "rendezvous/gloo_collectives.h"
#include "rendezvous/job.h"

namespace stretto::cpu {
namespace rendezvous {
namespace {

/// Gloo's keys are the numbers of the ranks in one mesh.
class MeshStore : public gloo::rendezvous::Store {
 public:
  MeshStore(Job& job, std::string name) : job_(job), name_(std::move(name)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    job_.set(name_ + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string value =
        job_.get(name_ + key, std::atoi(key.c_str() + key.find_first_of("0123456789")));
    return {value.begin(), value.end()};
  }
  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}  // `get` waits.

 private:
  Job& job_;
  std::string name_;
};

/// The device starts a thread, which spins while another holds the lock of a connection. With the
/// policy that it inherits here, its waking does not take the core from that other thread.
std::shared_ptr<gloo::transport::Device> device_at(const gloo::transport::tcp::attr& where) {
  const SignalsBlocked quiet;
  return std::async(std::launch::async,
                    [&] {
                      const sched_param usual{};
                      pthread_setschedparam(pthread_self(), SCHED_BATCH, &usual);
                      return gloo::transport::tcp::CreateDevice(where);
                    })
      .get();
}

/// Gloo's calls block, so a thread makes them in turn. Nothing can break one off, so neither that
/// thread nor the connections end before the process does.
class Channel {
 public:
  Channel(Job& job, const std::string& name, int rank, int size)
      : mesh(std::make_shared<gloo::rendezvous::Context>(rank, size)) {
    using std::chrono::milliseconds;
    gloo::transport::tcp::attr where;
    where.iface = split(environment("GLOO_SOCKET_IFNAME") + ',', ',').front();
    if (where.iface.empty()) where.hostname = job.address();
    mesh->setTimeout(milliseconds(static_cast<int64_t>(std::min(job.timeout, 1e6) * 1000) + 1));
    try {
      std::shared_ptr<gloo::transport::Device> device = device_at(where);
      MeshStore store(job, name);
      mesh->connectFullMesh(store, device);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      fail(
          "the ranks cannot connect to each other from {}; GLOO_SOCKET_IFNAME chooses another "
          "interface: {}",
          where.iface.empty() ? where.hostname : where.iface, error.what());
    }
    mesh->setTimeout(std::chrono::years(1));  // The job keeps the deadline.
    const SignalsBlocked quiet;
    std::thread([this] { work(); }).detach();
  }

  std::shared_future<void> queue(const Collective& collective) {
    auto call = prepare(collective, mesh);
    const std::scoped_lock lock(mutex_);
    changed_.notify_one();
    return calls_.emplace_back(std::move(call), std::promise<void>()).second.get_future();
  }

  std::shared_ptr<gloo::rendezvous::Context> mesh;

 private:
  [[noreturn]] void work() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return !calls_.empty(); });
      auto [call, done] = std::move(calls_.front());
      calls_.pop_front();
      lock.unlock();
      try {
        std::exchange(call, nullptr)();  // Its tensors are let go before it is known to be done.
        done.set_value();
      } catch (...) {
        done.set_exception(std::current_exception());
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::function<void()>, std::promise<void>>> calls_;
};

class QueuedCall : public PendingCollective {
 public:
  QueuedCall(Job& job, Channel& channel, const Collective& collective)
      : job_(job),
        number_(job.admit()),
        name_(name_of(collective.kind)),
        done_(channel.queue(collective)) {}

  void wait() override { job_.await(done_, number_, name_); }

 private:
  Job& job_;
  int64_t number_;
  const char* name_;
  std::shared_future<void> done_;
};

class GlooCommunicator : public Communicator {
 public:
  GlooCommunicator(const Ranks& place, Job& job, Channel& channel, std::string name)
      : Communicator(place), job_(job), channel_(channel), name_(std::move(name)) {
    Communicator::set_timeout(job.timeout);
  }

  void set_timeout(double seconds) override {
    Communicator::set_timeout(seconds);
    job_.timeout = seconds;
  }
  bool abort(const std::exception& reason) override { return job_.abort(reason); }

  CommunicatorPtr split(int color) override {
    const Ranks place = place_among(*this, color);
    const std::string name = fmt::format("{}{}.{}/", name_, ++splits_, color);
    return std::make_shared<GlooCommunicator>(
        place, job_, *new Channel(job_, name, place.rank, place.world_size), name);
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    return std::make_unique<QueuedCall>(job_, channel_, collective);
  }

 private:
  Job& job_;
  Channel& channel_;
  std::string name_;
  int splits_ = 0;
};

/// Also takes this rank's share of its host's processors.
Ranks place_on_host(Communicator& ranks, const Launch& launch) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  const std::vector<int64_t> hosts = gathered(
      ranks, {static_cast<int64_t>(std::hash<std::string>()(launch.node + ' ' + name.data()))});
  using Words = std::array<int64_t, sizeof(cpu_set_t) / sizeof(int64_t)>;
  const auto own = std::bit_cast<Words>(own_processors());
  const std::vector<int64_t> processors = gathered(ranks, {own.begin(), own.end()});

  Ranks place{launch.rank, launch.world_size};
  std::vector<int64_t> distinct_hosts;
  std::vector<cpu_set_t> here;
  for (int rank = 0; rank < launch.world_size; ++rank) {
    if (std::ranges::count(distinct_hosts, hosts[rank]) == 0) distinct_hosts.push_back(hosts[rank]);
    if (hosts[rank] != hosts[launch.rank]) continue;
    if (rank == launch.rank) place.local_rank = static_cast<int>(here.size());
    Words other{};
    std::copy_n(processors.begin() + rank * std::ssize(own), own.size(), other.begin());
    here.push_back(std::bit_cast<cpu_set_t>(other));
  }
  place.local_world_size = static_cast<int>(here.size());
  place.node_rank = static_cast<int>(std::ranges::find(distinct_hosts, hosts[launch.rank]) -
                                     distinct_hosts.begin());
  share_processors(here);
  return place;
}

CommunicatorPtr join_job(double seconds) {
  const Launch launch = launch_of_process();
  static Job* job = nullptr;
  job = new Job(launch, seconds);
  Channel& channel = *new Channel(*job, "mesh/", launch.rank, launch.world_size);
  std::atexit([] { job->leave(); });
  GlooCommunicator unplaced({launch.rank, launch.world_size}, *job, channel, "");
  return std::make_shared<GlooCommunicator>(place_on_host(unplaced, launch), *job, channel,
                                            "mesh/");
}

}  // namespace
}  // namespace rendezvous

CommunicatorPtr gloo_world(double seconds) {
  static const CommunicatorPtr world = rendezvous::join_job(seconds);
  return world;
}

}  // namespace stretto::cpu
