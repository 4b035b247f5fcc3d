// The models of plain_models.py, line for line. compare_plain_models.py runs this.
//
// Usage: plain_models MODEL TENSORS [compile]. It prints the seconds that the first step took, and
// the loss after it. Then it reads numbers of seconds, trains for that long each time, and prints
// the seconds that a step took.

#include <stretto/stretto.h>

#include <chrono>
#include <cmath>
#include <iostream>
#include <map>

using namespace stretto;

namespace {

/// The parameters, and the batch, whose names start with "data".
class Store {
 public:
  explicit Store(const std::string& path) : tensors_(load_safetensors(path).tensors) {
    for (auto& [name, value] : tensors_) {
      if (!name.starts_with("data")) parameters.push_back(value.set_requires_grad());
      if (name.starts_with("data") && value.dim() == 4)
        value = value.contiguous(Layout::channels_last);
    }
  }

  const Tensor& operator[](const std::string& name) const { return tensors_.at(name); }
  Tensor dense(const std::string& name, const Tensor& x) const {
    return linear(x, (*this)[name], (*this)[name + ".bias"]);
  }

  Tensors parameters;

 private:
  StateDict tensors_;
};

std::string numbered(const char* name, int number) { return name + std::to_string(number); }

Tensor coordinate_network(const Store& p) {
  Tensor x = p["data"];
  for (int i = 0; i < 4; ++i) x = sin(30 * p.dense(numbered("layer", i), x));
  return mse_loss(p.dense("out", x), p["data.target"]);
}

Tensor lstm_cell(const Store& p) {
  Tensor h = zeros({32, 256});
  Tensor c = h;
  Tensors outputs;
  for (int t = 0; t < 64; ++t) {
    const Tensors gates = (p.dense("input", p["data"][t]) + p.dense("hidden", h)).chunk(4, 1);
    c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[2].tanh();
    h = gates[3].sigmoid() * c.tanh();
    outputs.push_back(h);
  }
  return mse_loss(stack(outputs), p["data.target"]);
}

Tensor decoder(const Store& p) {
  const auto rms = [](const Tensor& x, const Tensor& weight) {
    return x * (x.pow(2).mean(-1, true) + 1e-6).rsqrt() * weight;
  };
  const Tensor future = ones({128, 128}, {DType::boolean}).triu(1);
  Tensor x = embedding(p["data"], p["tokens"]);
  for (int i = 0; i < 4; ++i) {
    const auto own = [&](const char* name) { return p[numbered(name, i)]; };
    const Tensors heads = linear(rms(x, own("first")), own("qkv"))
                              .view({8, 128, 3, 4, 64})
                              .permute({2, 0, 3, 1, 4})
                              .unbind();
    const Tensor scores =
        (heads[0].matmul(heads[1].transpose()) / 8).masked_fill(future, -INFINITY);
    x = x + linear(scores.softmax(-1).matmul(heads[2]).transpose(1, 2).flatten(2), own("out"));
    const Tensor y = rms(x, own("second"));
    x = x + linear(silu(linear(y, own("gate"))) * linear(y, own("up")), own("down"));
  }
  return cross_entropy(linear(x, p["head"]).flatten(0, 1), p["data.target"].flatten());
}

Tensor inverted_residuals(const Store& p) {
  Tensor x = conv2d(p["data"], p["stem"], {}, {.padding = 1});
  for (int i = 0; i < 4; ++i) {
    const auto block = [&](const char* stem, const Tensor& y, const ConvOptions& options) {
      const std::string name = numbered(stem, i);
      return batch_norm(conv2d(y, p[name], {}, options), {p[name + ".scale"], p[name + ".shift"]});
    };
    const Tensor y =
        relu6(block("depthwise", relu6(block("widen", x, {})), {.padding = 1, .groups = 128}));
    x = x + block("narrow", y, {});
  }
  return cross_entropy(p.dense("out", x.mean({2, 3})), p["data.target"]);
}

Tensor policy(const Store& p) {
  const Tensor x = p.dense("second", p.dense("first", p["data"]).tanh()).tanh();
  const Tensor logs = p.dense("actor", x).log_softmax(1);
  const Tensor ratio = (logs.gather(1, p["data.action"]) - p["data.old"]).exp();
  const Tensor& advantage = p["data.advantage"];
  const Tensor clipped = minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage);
  return -clipped.mean() + mse_loss(p.dense("critic", x), p["data.target"]) +
         0.01 * (logs.exp() * logs).sum(1).mean();
}

Tensor u_net(const Store& p) {
  const auto block = [&](const std::string& name, const Tensor& x) {
    return silu(group_norm(conv2d(x, p[name], {}, {.padding = 1}), 8, p[name + ".scale"],
                           p[name + ".shift"]));
  };
  const auto up = [](const Tensor& x, const Tensor& skip) {
    return cat({interpolate(x, {.scale_factor = 2}), skip}, 1);
  };
  const Tensor fine = block("fine", p["data"]);
  const Tensor middle = block("middle", max_pool2d(fine, {2}));
  const Tensor coarse = block("coarse", max_pool2d(middle, {2}));
  const Tensor x = block("fine_again", up(block("middle_again", up(coarse, middle)), fine));
  return mse_loss(conv2d(x, p["out"]), p["data.target"]);
}

Tensor two_towers(const Store& p) {
  const auto tower = [&](const std::string& name) {
    const Tensor x = embedding(p["data." + name], p[name]).mean(1);
    return normalize(p.dense(name + ".second", relu(p.dense(name + ".first", x))));
  };
  return cross_entropy(tower("user").matmul(tower("item").transpose()) * 20, arange(512));
}

Tensor sensor_classifier(const Store& p) {
  Tensor x = p["data"];
  for (int i = 0; i < 3; ++i) {
    const std::string name = numbered("conv", i);
    x = max_pool1d(leaky_relu(conv1d(x, p[name], p[name + ".bias"], {.padding = 2})), {2});
  }
  return cross_entropy(p.dense("out", x.mean(2)), p["data.target"]);
}

Tensor mixer(const Store& p) {
  Tensor x = p["data"];
  for (int i = 0; i < 4; ++i) {
    const auto mlp = [&](const char* stem, const Tensor& y) {
      const std::string name = numbered(stem, i);
      return p.dense(name + ".second", gelu(p.dense(name + ".first", y)));
    };
    x = x + mlp("tokens", layer_norm(x).transpose(1, 2)).transpose(1, 2);
    x = x + mlp("channels", layer_norm(x));
  }
  return cross_entropy(p.dense("out", x.mean(1)), p["data.target"]);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) throw UsageError("usage: plain_models MODEL TENSORS [compile]");
  const std::string name = arguments[1];
  Store store(arguments[2]);
  std::map<std::string, std::function<Tensor(const Store&)>> models{
      {"coordinate_network", coordinate_network},
      {"lstm_cell", lstm_cell},
      {"decoder", decoder},
      {"inverted_residuals", inverted_residuals},
      {"policy", policy},
      {"u_net", u_net},
      {"two_towers", two_towers},
      {"sensor_classifier", sensor_classifier},
      {"mixer", mixer}};
  if (name == "lstm_layer") {
    const auto lstm = nn::lstm({256, 256});
    for (const auto& [key, parameter] : lstm->named_parameters())
      copy_(parameter.detach(), store[key].detach());
    store.parameters = lstm->parameters();
    models[name] = [lstm](const Store& p) {
      return mse_loss(nn::call(*lstm, p["data"]).output, p["data.target"]);
    };
  }
  const optim::OptimizerPtr optimizer = optim::adamw(store.parameters, {.lr = 1e-4});
  auto model = models.at(name);
  if (count > 3) model = compile(model);
  const auto step = [&] {
    optimizer->zero_grad();
    const Tensor loss = model(store);
    loss.backward();
    optimizer->step();
    return loss.item();
  };
  const auto seconds_per_step = [&](double least) {
    const auto start = std::chrono::steady_clock::now();
    for (int steps = 1;; ++steps) {
      step();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (taken.count() >= least) return taken.count() / steps;
    }
  };
  std::cout << seconds_per_step(0) << '\n' << step() << '\n' << std::flush;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << seconds_per_step(std::stod(line)) << '\n' << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
