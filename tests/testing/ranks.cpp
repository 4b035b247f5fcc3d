#include "testing/ranks.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/check.h"
#include "core/collectives.h"
#include "stretto/nn/decoders.h"
#include "stretto/nn/residual.h"
#include "stretto/runtime/ranks.h"
#include "testing/training.h"

namespace stretto::testing {
namespace {

Tensor reduction_over(const std::vector<Collective>& calls) {
  Tensor result = flatten(calls[0].input);
  for (size_t rank = 1; rank < calls.size(); ++rank) {
    const Tensor other = flatten(calls[rank].input);
    result = calls[0].op == ReduceBy::sum   ? result + other
             : calls[0].op == ReduceBy::min ? minimum(result, other)
                                            : maximum(result, other);
  }
  return result;
}

void carry_out_all(const std::vector<Collective>& calls) {
  using Kind = Collective::Kind;
  const NoGrad no_grad;
  const auto text_of = [](const Collective& call) {
    return fmt::format("{} {} of {} {} from {}", name_of(call.kind), static_cast<int>(call.op),
                       call.input.numel(), call.input.dtype(), call.root);
  };
  const Collective& first = calls[0];
  std::vector<Tensor> inputs;
  for (const Collective& call : calls) {
    require(text_of(call) == text_of(first), "the ranks are out of step: {}, and {}",
            text_of(first), text_of(call));
    inputs.push_back(flatten(call.input));
  }
  const Tensor result = first.kind == Kind::all_gather  ? concatenate(inputs)
                        : first.kind == Kind::broadcast ? inputs[first.root]
                                                        : reduction_over(calls);
  for (int64_t rank = 0; rank < std::ssize(calls); ++rank) {
    if (first.kind == Kind::reduce && rank != first.root) continue;
    const Tensor output = flatten(calls[rank].output);
    const int64_t begin = first.kind == Kind::reduce_scatter ? rank * output.numel() : 0;
    copy_(output, slice(result, 0, begin, begin + output.numel()));
  }
}

struct MeetingPlace {
  std::vector<Collective> calls;
  std::mutex mutex{};
  std::condition_variable changed{};
  size_t arrived = 0;
  int64_t rounds = 0;
  std::string failure{};
  std::map<std::pair<int, int>, std::shared_ptr<MeetingPlace>> parts{};  // By split, and by color.
};

class ThreadRank : public Communicator {
 public:
  ThreadRank(std::shared_ptr<MeetingPlace> place, int rank, int count)
      : Communicator({rank, count, rank, count}), place_(std::move(place)) {}

  bool abort(const std::exception& reason) override {
    const std::scoped_lock lock(place_->mutex);
    if (place_->failure.empty())
      place_->failure = fmt::format("rank {}: {}", rank(), reason.what());
    place_->changed.notify_all();
    for (const auto& [key, part] : place_->parts) ThreadRank(part, 0, 1).abort(reason);
    return true;
  }

  CommunicatorPtr split(int color) override {
    const Ranks own = place_among(*this, color);
    const std::scoped_lock lock(place_->mutex);
    std::shared_ptr<MeetingPlace>& part = place_->parts[{++splits_, color}];
    if (!part) part = std::make_shared<MeetingPlace>(std::vector<Collective>(own.world_size));
    return std::make_shared<ThreadRank>(part, own.rank, own.world_size);
  }

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    MeetingPlace& place = *place_;
    std::unique_lock lock(place.mutex);
    require(place.failure.empty(), "{}", place.failure);
    place.calls[rank()] = collective;
    const int64_t round = place.rounds;
    if (++place.arrived == place.calls.size()) {
      carry_out_all(place.calls);
      place.calls.assign(place.calls.size(), {});
      place.arrived = 0;
      ++place.rounds;
      place.changed.notify_all();
    }
    place.changed.wait_for(lock, std::chrono::seconds(100),
                           [&] { return place.rounds > round || !place.failure.empty(); });
    require(place.rounds > round, "{}",
            place.failure.empty() ? "a rank never came" : place.failure);
    return nullptr;
  }

 private:
  std::shared_ptr<MeetingPlace> place_;
  int splits_ = 0;
};

class Eavesdropper : public CommunicatorWrapper {
 public:
  Eavesdropper(CommunicatorPtr ranks, std::function<void(const Collective&)> hear)
      : CommunicatorWrapper(std::move(ranks)), hear_(std::move(hear)) {}

 protected:
  std::unique_ptr<PendingCollective> launch(const Collective& collective) override {
    hear_(collective);
    return inner().start(collective);
  }

 private:
  std::function<void(const Collective&)> hear_;
};

}  // namespace

CommunicatorPtr overheard(const CommunicatorPtr& ranks,
                          std::function<void(const Collective&)> hear) {
  return std::make_shared<Eavesdropper>(ranks, std::move(hear));
}

Strings errors_on_threads(int count, const RankWork& work) {
  const auto place = std::make_shared<MeetingPlace>(std::vector<Collective>(count));
  Strings errors(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank) {
    threads.emplace_back([&, rank] {
      const ThreadLimit limit(1);
      const auto ranks = std::make_shared<ThreadRank>(place, rank, count);
      try {
        work(ranks);
      } catch (const std::exception& error) {
        errors[rank] = error.what();
        ranks->abort(error);
      }
    });
  }
  threads.clear();
  return errors;
}

void on_threads(int count, const RankWork& work) {
  CHECK(errors_on_threads(count, work) == Strings(count));
}

void on_ranks(int count, const RankWork& work) {
  const CommunicatorPtr launched = launched_ranks();
  if (launched->world_size() == 1) on_threads(count, work);
  if (launched->world_size() == count) work(launched);
}

TrainerOptions run_on(const CommunicatorPtr& ranks, const Time& max_duration, DType dtype,
                      Device device) {
  const nn::ModelPtr model = nn::classifier(nn::sequential(
      {nn::conv2d(
           {.in_channels = 3, .out_channels = 8, .kernel_size = 3, .padding = 1, .bias = false}),
       nn::batch_norm({8}), nn::relu(),
       std::make_shared<nn::BasicBlock>(nn::BasicBlockOptions{8, 8, 1}),
       std::make_shared<nn::BasicBlock>(nn::BasicBlockOptions{8, 16, 2}),
       nn::adaptive_avg_pool2d(1), nn::flatten(), nn::linear({16, 10})}));
  model->to(dtype);
  if (ranks->rank() == 0) fill_with_patterns(*model);
  const auto images = [&](int64_t count) {
    return data::tensors(to(pattern({count, 3, 6, 6}, 0), dtype), label_pattern({count}, 1, 10));
  };
  const int64_t share = 12 / ranks->world_size();
  return {.model = model,
          .train_dataloader =
              data::loader(images(37), {.batch_size = share, .shuffle = true, .num_workers = 0}),
          .eval_dataloader = data::loader(images(14), {.batch_size = share, .num_workers = 0}),
          .max_duration = max_duration,
          .optimizer = optim::sgd(model->parameters(), {.lr = 0.02, .momentum = 0.9}),
          .device = device,
          .communicator = ranks,
          .seed = 11,
          .precision = Precision::fp32,
          .ddp_bucket_mib = 0.002,
          .sync_batch_norm = true};
}

TrainerOptions sharded_llama_run(const CommunicatorPtr& ranks, int64_t batch_size) {
  seed_all(3);
  const nn::ModelPtr model = nn::llama({.vocab_size = 51,
                                        .hidden_size = 16,
                                        .intermediate_size = 22,
                                        .num_hidden_layers = 3,
                                        .num_attention_heads = 2,
                                        .num_key_value_heads = 1,
                                        .tie_word_embeddings = true});
  const Tensor tokens = label_pattern({60, 9}, 1, 51);
  return {.model = model,
          .train_dataloader =
              data::loader(data::tensors(tokens.slice(1, 0, 8), tokens.slice(1, 1, 9)),
                           {.batch_size = batch_size / ranks->world_size(), .num_workers = 0}),
          .max_duration = "6ba",
          .optimizer = optim::adamw(model->parameters(), {.lr = 0.01, .eps = 1e-5}),
          .device = Device::cpu(),
          .communicator = ranks,
          .seed = 5,
          .zero_stage = 3};
}

Doubles losses_of(TrainerOptions options) {
  const auto log = in_memory_logger();
  options.loggers.push_back(log);
  Trainer(options).fit();
  return log->records().empty() ? Doubles()
                                : log->get_timeseries("loss/train/total")["loss/train/total"];
}

bool matches_first_rank(const nn::Module& model, Communicator& ranks) {
  const Tensor own = to(all_weights(model), Device::cpu());
  const Tensor first = clone(own);
  ranks.broadcast(first);
  return own.to_vector<double>() == first.to_vector<double>();
}

void check_collectives(Communicator& ranks, Device device) {
  const double count = ranks.world_size();
  const double rank = ranks.rank();
  const double sum_of_ranks = count * (count - 1) / 2;
  for (const DType dtype : {DType::uint8, DType::int32, DType::int64, DType::float16,
                            DType::bfloat16, DType::float32, DType::float64}) {
    const auto made = [&](const Doubles& values) { return to(to(tensor(values), dtype), device); };
    const auto after = [&](Collective::Kind kind, ReduceBy op, int root = 0) {
      const Tensor x = made({rank, 9 - rank, 1});
      ranks.start({kind, x, x, op, root})->wait();
      return x.to_vector<double>();
    };
    const Doubles sums{sum_of_ranks, 9 * count - sum_of_ranks, count};
    const int last = ranks.world_size() - 1;
    CHECK(after(Collective::Kind::all_reduce, ReduceBy::sum) == sums);
    CHECK(after(Collective::Kind::all_reduce, ReduceBy::min) == Doubles{0, 10 - count, 1});
    CHECK(after(Collective::Kind::all_reduce, ReduceBy::max) == Doubles{count - 1, 9, 1});
    CHECK(after(Collective::Kind::broadcast, {}, last) == Doubles{count - 1, 10 - count, 1});
    CHECK(after(Collective::Kind::reduce, ReduceBy::sum, last) ==
          (ranks.rank() == last ? sums : Doubles{rank, 9 - rank, 1}));

    Doubles pairs;
    for (int other = 0; other <= last; ++other) pairs.insert(pairs.end(), {1.0 * other, 7});
    const Tensor all = made(Doubles(pairs.size()));
    ranks.all_gather(made({rank, 7}), all);
    CHECK(all.to_vector<double>() == pairs);
    const Tensor own = made({0, 0});
    ranks.reduce_scatter(all, own);
    CHECK(own.to_vector<double>() == Doubles{rank * count, 7 * count});
  }
  ranks.barrier();
}

}  // namespace stretto::testing
