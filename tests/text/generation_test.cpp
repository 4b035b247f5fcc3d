#include "stretto/tasks/generation.h"

#include "core/text.h"
#include "stretto/autograd/ops.h"
#include "stretto/data/bpe.h"
#include "tasks/src/generation/sampling.h"
#include "tasks/src/generation/text_stream.h"
#include "testing/shell.h"
#include "testing/tiny_decoder.h"

namespace stretto::testing {

TEST_CASE("tokens have the probabilities that they have in transformers, and are drawn so") {
  const Floats logits = pattern({80}, 0, -3, 3).to_vector();
  const Integers seen = label_pattern({30}, 1, 80).to_vector<int64_t>();
  const json golden = read_golden("generation");
  for (const json& expected : golden["sampling"]) {
    INFO(expected["options"].dump());
    SamplingOptions options;
    for (const Option& option : options.describe()) {
      if (expected["options"].contains(option.name()))
        option.set({expected["options"][option.name()].dump()});
    }
    const tasks::Sampler sampler(options, {});
    const Tensor weights = tensor(sampler.weights(logits, seen));
    CHECK(fingerprint_error(weights / weights.sum(), expected["probabilities"]) < 1e-6);

    constexpr int draws = 3000;
    Generator random(1);
    Doubles shares(logits.size());
    for (int i = 0; i < draws; ++i) shares[sampler.choose(logits, seen, random)] += 1.0 / draws;
    CHECK((tensor(shares) - weights / weights.sum()).abs().max().item() < 0.03);
    CHECK((tensor(shares) * (weights == 0)).sum().item() == 0);
  }
  Generator random(0);
  CHECK_FAILS(tasks::Sampler({}, {}).choose({0, NAN}, {}, random), "not finite");
  CHECK_REFUSED(tasks::Sampler({.top_p = 2}, {}), "top_p");
}

TEST_CASE("streamed text comes in whole letters, and adds up to the whole") {
  const json golden = read_golden("bpe");
  for (const char* kind : {"as Llama 2's", "as Llama 3's and Qwen's"}) {
    const TempDir folder;
    const auto tokenizer = data::load_bpe_tokenizer(
        folder.write("tokenizer.json", golden["small"][kind]["definition"].dump()));
    const Integers ids = tokenizer->encode("The 猫 is  𝄞 here é");
    tasks::TextStream stream(tokenizer, {});
    std::string text;
    for (const int64_t id : ids) text += stream.add(id);
    CHECK(text + stream.finish() == "The 猫 is  𝄞 here é");
  }
}

TEST_CASE("a batch gives what each prompt gives alone, and what whole passes give") {
  const TempDir folder;
  write_tiny_chat_model(folder);
  const TextGenerator model({.load_path = folder.path()});
  const Predictor whole({.load_path = folder.path()});
  const std::vector<Integers> prompts{
      model.encode_prompt("The quick brown"), {7}, Integers(190, 5)};
  Strings streamed(prompts.size());
  const auto results = model.generate(
      prompts, {.max_tokens = 20, .on_text = [&](int64_t prompt, std::string_view text) {
                  streamed.at(prompt) += text;
                  return true;
                }});
  CHECK(results[2].tokens.size() == 10);  // The context is full.
  for (size_t i = 0; i < prompts.size(); ++i) {
    CHECK(results[i].tokens == model.generate({prompts[i]}, {.max_tokens = 20})[0].tokens);
    CHECK(streamed[i] == results[i].text);
    Integers all = prompts[i];
    all.insert(all.end(), results[i].tokens.begin(), results[i].tokens.end() - 1);
    const Tensor logits = whole(tensor(all).unsqueeze(0))[0].slice(1, 0, model.tokenizer()->size());
    CHECK(logits.argmax(1).slice(0, std::ssize(prompts[i]) - 1).to_vector<int64_t>() ==
          results[i].tokens);
  }
  CHECK(model.complete("a", {.on_text = [](int64_t, std::string_view) { return false; }})
            .tokens.size() < 9);
  CHECK_REFUSED(model.generate({Integers(200, 5)}), "200 tokens", "context of 200");
  CHECK_REFUSED(model.generate({{999}}), "no token 999");
}

TEST_CASE("generation_config.json gives the sampling and the ends, and a seed repeats the draws") {
  const TempDir folder;
  write_tiny_chat_model(folder);
  const auto with = [&](const json& config, const GenerateOptions& options) {
    folder.write("generation_config.json", config.dump());
    return TextGenerator({.load_path = folder.path()}).complete("The", options);
  };
  const Generation greedy = with({{"temperature", 5}}, {.max_tokens = 12});
  CHECK((greedy.tokens.size() == 12 && !greedy.is_complete));
  const json sampling{{"do_sample", true}, {"temperature", 5}};
  const Integers drawn = with(sampling, {.max_tokens = 12, .seed = 1}).tokens;
  CHECK(drawn != greedy.tokens);
  CHECK(drawn == with(sampling, {.max_tokens = 12, .seed = 1}).tokens);
  CHECK(drawn != with(sampling, {.max_tokens = 12, .seed = 2}).tokens);
  CHECK(with(sampling, {.max_tokens = 12, .sampling = {.temperature = 0}}).tokens == greedy.tokens);

  const Generation ended = with({{"eos_token_id", {1, greedy.tokens[0]}}}, {});
  CHECK((ended.is_complete && ended.tokens.size() == 1 && ended.text.empty()));
  CHECK_REFUSED(with({{"num_beams", 4}}, {}), "generation_config.json", "num_beams");
}

TEST_CASE("the command prints the answer alone, and chats with standard input") {
  const Shell shell;
  const TempDir folder;
  write_tiny_chat_model(folder);
  const TextGenerator model({.load_path = folder.path()});
  const GenerateOptions brief{.max_tokens = 6};
  const auto run = [&](Strings more) {
    more.insert(more.begin(), {"generate", "-m", folder.path(), "--max-tokens", "6"});
    return shell.run(more);
  };
  const std::string answer = model.chat({{"user", "[a, b]"}}, brief).text;
  const Outcome answered = run({"[a, b]"});
  CHECK(answered.out == answer + "\n");
  CHECK_MENTIONS(answered.err, "stopped after 6 tokens", "--max-tokens");
  CHECK(run({"--raw", "The"}).out == model.complete("The", brief).text + "\n");
  CHECK(run({"--system", "s", "a"}).out ==
        model.chat({{"system", "s"}, {"user", "a"}}, brief).text + "\n");

  const std::istringstream lines("\xEF\xBB\xBF[a, b]\r\n\r\nmore");
  std::streambuf* input = std::cin.rdbuf(lines.rdbuf());
  const Outcome chatted = run({});
  std::cin.rdbuf(input);
  CHECK(chatted.out ==
        answer + "\n" +
            model.chat({{"user", "[a, b]"}, {"assistant", answer}, {"user", "more"}}, brief).text +
            "\n");

  for (const Strings& wrong :
       {Strings{"--temperature", "-1", "a"}, Strings{"--raw", "--system", "s", "a"}})
    CHECK(run(wrong).status == 2);
  CHECK_MENTIONS(shell.run({"generate", "-m", "nobody/nothing", "a"}).err,
                 "no folder nobody/nothing");
}

TEST_CASE("SmolLM2 answers as it does in transformers" * doctest::test_suite("published")) {
  const fs::path folder = environment("STRETTO_PRETRAINED_DIR");
  if (folder.empty()) return skip("STRETTO_PRETRAINED_DIR is not set");
  const json expected = read_golden("generation")["chat"];
  const TextGenerator model({.load_path = folder / "SmolLM2-135M-Instruct"});
  const std::vector<data::ChatMessage> messages{{"user", expected["question"]}};
  CHECK(model.tokenizer()->apply_chat_template(messages, true) ==
        expected["prompt"].get<Integers>());
  const Generation answer = model.chat(messages, {.max_tokens = std::ssize(expected["tokens"])});
  CHECK(answer.tokens == expected["tokens"].get<Integers>());
  CHECK(answer.text == expected["text"].get<std::string>());
}

}  // namespace stretto::testing
