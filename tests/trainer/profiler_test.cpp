#include <set>

#include "core/kernels/work.h"
#include "io/compression.h"
#include "stretto/nn/models.h"
#include "stretto/runtime/launch.h"
#include "testing/resuming.h"

namespace stretto::testing {
namespace {

class TraceList : public TraceHandler {
 public:
  void handle(const Trace& trace, const State& state) override {
    traces.push_back(trace);
    for (int64_t batch = state.timestamp.batch - trace.batches; batch < state.timestamp.batch;
         ++batch)
      batches.push_back(batch);
  }

  std::vector<Trace> traces;
  Integers batches;
};

std::shared_ptr<TraceList> traces_of(TrainerOptions options, ProfilerOptions profiler) {
  auto list = std::make_shared<TraceList>();
  profiler.trace_handlers = {list};
  options.profiler = profiler;
  Trainer(options).fit();
  return list;
}

}  // namespace

TEST_CASE("the profiler's cycle starts again in each epoch") {
  TrainerOptions options = tiny_run("2ep");
  options.train_dataloader = data::loader(options.train_dataloader->dataset(), {.batch_size = 1});
  CHECK(traces_of(options, {})->batches == Integers{1, 2, 3, 4, 9, 10, 11, 12});
  const auto endless =
      traces_of(options, {.skip_first = 1, .wait = 1, .warmup = 1, .active = 2, .repeat = 0});
  CHECK(endless->batches == Integers{3, 4, 7, 11, 12, 15});
  CHECK(endless->traces.size() == 4);
  options.max_duration = "3ba";
  CHECK(traces_of(options, {})->batches == Integers{1, 2});
  const Messages messages;
  CHECK(traces_of(options, {.wait = 5})->traces.empty());
  CHECK_MENTIONS(messages.text, "recorded nothing");
}

TEST_CASE("a trace has the events, participants, loader and ops, and changes no result") {
  const auto run = [] {
    TrainerOptions options = tiny_run("1ep");
    options.model = nn::resnet_cifar({.depth = 8});
    fill_with_patterns(*options.model);
    options.train_dataloader = tiny_loader(8, 8);
    options.eval_dataloader = nullptr;
    options.algorithms = {algorithms::label_smoothing()};
    options.callbacks = {callbacks::lr_monitor()};
    return options;
  };
  const TrainerOptions plain = run();
  const TrainerOptions profiled = run();
  Trainer(plain).fit();
  const Trace trace =
      traces_of(profiled, {.sys_prof_memory = true, .sys_prof_net = true})->traces.at(0);
  CHECK(relative_error(all_weights(*profiled.model), all_weights(*plain.model)) == 0);

  std::set<std::string> names;
  std::map<std::string, double> flops;
  std::string shapes;
  for (const TraceSpan& span : trace.spans) {
    names.insert(span.name);
    flops[span.module] += span.flops;
    if (span.module == "fc" && span.name == "matmul" && shapes.empty()) shapes = span.shapes;
    if (span.category == "op") CHECK((span.allocated_bytes > 0 && span.tensor_bytes > 0));
  }
  for (const TraceCounter& counter : trace.counters) names.insert(counter.name);
  CHECK_MENTIONS(join({names.begin(), names.end()}), "event/epoch,", "event/batch,",
                 "event/forward,", "event/dataloader,", " dataloader,",
                 "algorithm/LabelSmoothing/event/before_loss", "callback/LRMonitor/event/batch_end",
                 "optimizer_step", "cpu/percent", "memory/resident_bytes",
                 "network/lo/sent_bytes_per_sec");
  // Forward and two gradients; the first layer's input needs none.
  CHECK(flops["blocks.1.conv2"] == 3 * 2 * (4 * 32 * 4 * 4) * (32 * 3 * 3));
  CHECK(flops["conv"] == 2 * 2 * (4 * 16 * 8 * 8) * (3 * 3 * 3));
  CHECK(flops["fc"] == 3 * 2 * 4 * 64 * 10);
  CHECK(shapes == "float32[1, 4, 64], float32[1, 64, 10], float32[10], float32[1, 4, 10]");

  TrainerOptions narrow = run();
  narrow.precision = Precision::amp_bf16;
  const Trace of_copies = traces_of(narrow, {})->traces.at(0);
  CHECK(std::ranges::any_of(of_copies.spans, [](const TraceSpan& span) {
    return span.module == "blocks.0.conv2" && span.name == "fused_conv2d_backward";
  }));

  const Trace bare = traces_of(run(), {.sys_prof_cpu = false, .record_ops = false})->traces.at(0);
  CHECK((bare.counters.empty() && std::ranges::count(bare.spans, "op", &TraceSpan::category) == 0));
}

TEST_CASE("the profiler can describe every kernel") {
  for (const std::string& name : backend_for({}).kernels().kernel_names())
    CHECK_MESSAGE(is_known_kernel(name), name);
}

TEST_CASE(
    "traces are JSON whose spans nest, and the table gives the share spent waiting for data") {
  const TempDir directory;
  TrainerOptions options = run_with_everything(directory.path(), "3ep");
  options.profiler = {{json_trace_handler({.use_gzip = true, .num_traces_to_keep = 2}),
                       trace_table({.filename = "table.txt"})}};
  Trainer(options).fit();
  CHECK(files_in(directory / "traces") ==
        Strings{"ep2-ba6-rank0.json.gz", "ep3-ba9-rank0.json.gz", "merged_trace.json.gz"});

  std::string text(1 << 24, ' ');
  text.resize(data::open_unpacked(directory / "traces/merged_trace.json.gz")
                  .read_some(text.data(), std::ssize(text)));
  Strings open;
  std::set<std::string> phases;
  double latest = 0;
  int64_t batches = 0;
  bool nests = true;
  for (const json& event : json::parse(text)) {
    phases.insert(event["ph"].get<std::string>());
    if (event["ph"] != "B" && event["ph"] != "E") continue;
    nests &= event["ts"] >= std::exchange(latest, event["ts"]) &&
             (event["ph"] == "B" || event["name"] == open.back());
    event["ph"] == "B" ? open.push_back(event["name"]) : open.pop_back();
    batches += event["ph"] == "B" && event["name"] == "event/batch" ? 1 : 0;
  }
  CHECK((nests && open.empty() && batches == 4));
  CHECK(phases == std::set<std::string>{"B", "C", "E", "M", "i"});
  CHECK_MENTIONS(directory.read("table.txt"), "profile of 6 batches",
                 "algorithm/ProgressiveResizing", "evaluation", "checkpoint", "GFLOP/s");

  const TraceHandlerPtr table = trace_table({.filename = directory / "made up.txt"});
  table->handle({.spans = {{.name = "dataloader", .category = "range", .seconds = 1},
                           {.name = "evaluation", .category = "range", .seconds = 6},
                           {.name = "dataloader", .category = "range", .seconds = 5, .depth = 1}},
                 .seconds = 10,
                 .batches = 2},
                {});
  table->finish({});
  CHECK_MENTIONS(directory.read("made up.txt"), "2000.0 ms each, 25.0% of it waiting for data");
}

}  // namespace stretto::testing
