#include "stretto/data/conversations.h"

#include "core/check.h"
#include "core/text.h"
#include "testing/finetuning.h"
#include "testing/shell.h"

namespace stretto::testing {
namespace {

struct ChatFiles {
  ChatFiles() { write_tiny_chat_model(folder); }

  std::vector<data::Conversation> read(const std::string& content,
                                       const char* name = "chats.jsonl") const {
    return data::read_conversations(folder.write(name, content), Split::train, {.val_fraction = 0});
  }

  /// Each row's text, with brackets around what is learned.
  Strings learned(const std::string& content, data::ConversationOptions options = {},
                  const char* name = "chats.jsonl") const {
    const data::TokenizerPtr tokenizer = data::load_bpe_tokenizer(folder.path());
    options.packed_tokens = 0;
    const data::ConversationRows rows(read(content, name), tokenizer, options);
    Strings texts;
    for (int64_t index = 0; index < rows.size(); ++index) {
      data::SampleRandom random(0);
      const data::Sample sample = rows.get(index, random);
      const Integers inputs = sample.input.to_vector<int64_t>();
      const Integers targets = sample.target.to_vector<int64_t>();
      const Integers positions = sample.extras.at("position_ids").to_vector<int64_t>();
      std::string& text = texts.emplace_back();
      for (int64_t i = 0; i < sample.extras.at("attention_mask").sum().item<int64_t>(); ++i) {
        const bool is_first = positions[i] == 0;
        if (is_first) text += tokenizer->decode({inputs[i]});
        const bool was_scored = !is_first && targets[i - 1] >= 0;
        if (was_scored && targets[i] >= 0) text.pop_back();
        if (!was_scored && targets[i] >= 0) text += '<';
        text += targets[i] >= 0 ? tokenizer->decode({targets[i]}) + '>'
                                : tokenizer->decode({inputs.at(i + 1)});
      }
    }
    return texts;
  }

  TempDir folder;
};

constexpr const char* two_turns =
    R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": " the fox "},)"
    R"({"role": "user", "content": "the fox"}, {"role": "assistant", "content": "a"}, {"role": "user", "content": "b"}]})";

}  // namespace

TEST_CASE("the assistant's turns are scored with their ends, whatever the template") {
  const ChatFiles files;
  CHECK(files.learned(two_turns) ==
        Strings{"[CLS]user: a[SEP][CLS]assistant:< the fox[SEP]>[CLS]user: the "
                "fox[SEP][CLS]assistant:< a[SEP]>"});
  const auto with = [&](const std::string& turn) {
    files.folder.write("chat_template.jinja", "{% for m in messages %}" + turn + "{% endfor %}");
    return files.learned(two_turns).at(0);
  };
  CHECK(with("[CLS]{{ m.content | trim }} {{ eos_token }}\n") ==
        "[CLS]a [SEP]\n[CLS]<the fox [SEP]>\n[CLS]the fox [SEP]\n[CLS]<a [SEP]>");
  // As Qwen3's, it writes the last answer in another way than the others.
  CHECK(with("[CLS]{{ '!\n' if loop.revindex == 2 }}{{ m.content.split('fox')[0] }}[SEP]") ==
        "[CLS]a[SEP][CLS]< the [SEP]>[CLS]the [SEP][CLS]!\n<a[SEP]>");
  files.folder.write("chat_template.jinja",
                     "{% for m in messages %}[CLS]{{ '!!' if m.role == 'assistant' }}{{ m.content "
                     "}}[SEP]{% endfor %}{{ '[CLS]' if add_generation_prompt }}");
  CHECK(files.learned(R"({"prompt": "a", "completion": "b"})") ==
        Strings{"[CLS]a[SEP][CLS]<!!b[SEP]>"});
  files.folder.write("chat_template.jinja",
                     "{% for m in messages %}{{ m.role }}:\n{{ m.content }}{% endfor %}");
  CHECK(files.learned(R"({"prompt": "a", "completion": "b"})") ==
        Strings{"user:\naassistant:\n<b[SEP]>"});
}

TEST_CASE("conversations are read in the forms that people have them") {
  const ChatFiles files;
  const Strings expected{"[CLS]user: a[SEP][CLS]assistant:< 4[SEP]>"};
  for (
      const char* content :
      {R"({"prompt": "a", "completion": 4, "text": null})",
       R"([{"Instruction": "a", "input": "", "output": "4"}])",
       "\xEF\xBB\xBF\r\n{\"prompt\": \"a\", \"completion\": \"4\"}\r\n\r\n",
       R"({"prompt": [{"role": "user", "content": "a"}], "completion": "4"})",
       R"({"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "4"}], "tools": []})",
       R"({"messages": [{"role": "User", "content": [{"type": "text", "text": "a"}]}, {"role": "assistant", "content": "4"}]})"})
    CHECK_MESSAGE(files.learned(content) == expected, content);
  CHECK(files.learned("Prompt;Completion\na;4\n", {}, "chats.csv") == expected);
  CHECK(files.learned(R"({"prompt": "a", "completion": " b"})", {.use_chat_template = false}) ==
        Strings{"a< b[SEP]>"});
  CHECK(files.learned(R"({"text": "1234567"})", {.max_seq_len = 5}) ==
        Strings{"1<2345>", "5<67[SEP]>"});
  const Strings pair{
      "[CLS]user: a[SEP][CLS]assistant:< 1[SEP]>[CLS]user: a[SEP][CLS]assistant:< 2[SEP]>"};
  CHECK(files.learned(R"({"prompt": "a", "chosen": "1", "rejected": "2"})") == pair);
  CHECK(files.learned(R"({"input": "a", "chosen": "1", "rejected": "2"})") == pair);
  CHECK(
      files.learned(
          R"({"messages": [{"role": "user", "content": "a"}], "chosen": "1", "rejected": "2"})") ==
      pair);
  CHECK(files.learned("system,prompt,completion\ns,a,4\n", {}, "chats.csv") ==
        Strings{"[CLS]system: s[SEP]" + expected[0]});
  CHECK(
      files.learned(
          R"({"prompt": "a", "chosen": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "1"}],)"
          R"("rejected": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "2"}]})") ==
      pair);
  CHECK(
      files.learned(
          R"({"messages": [{"role": "assistant", "content": "1", "weight": 0}, {"role": "assistant", "content": "2"}]})") ==
      Strings{"[CLS]assistant: 1[SEP][CLS]assistant:< 2[SEP]>"});
}

TEST_CASE("a bad line gives its number, and what is cut or unscored is counted") {
  const ChatFiles files;
  const std::string good = R"({"prompt": "a", "completion": "b"})"
                           "\n";
  for (const auto& entry : std::map<std::string, std::string>{
           {R"({"prompt": "a")", "not a valid JSON object"},
           {R"({"prompt": "a", "completion": NaN})", "'completion' (null)"},
           {R"({"messages": "a"})", "must be a list"},
           {R"({"prompt": "a", "completion": "b", "label": false})", "marks the answer as bad"},
           {R"({"system": "s", "chosen": "b", "rejected": "c"})", "needs a 'prompt'"},
           {R"({"messages": [{"role": "bot", "content": "a"}]})", "the role 'bot'"},
           {R"({"messages": [{"role": "user"}]})", "message 1 has no content"},
           {R"({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]})",
            "'tool_calls' is not supported"},
           {R"({"prompt": "a", "chosen": "b"})", "both 'chosen' and 'rejected'"},
           {R"({"prompt": "a", "chosen": "b", "rejected": "c"})", "cannot be mixed"}})
    CHECK_REFUSED(files.learned(good + entry.first), "chats.jsonl:2", entry.second);

  const Messages messages;
  const std::string long_text(40, '7');
  CHECK(files
            .learned(good + as_json_lines({{{"prompt", long_text}, {"completion", "b"}},
                                           {{"prompt", "a"}, {"completion", long_text}},
                                           {{"prompt", "a"}, {"completion", ""}}}),
                     {.max_seq_len = 30})
            .size() == 2);
  CHECK_MENTIONS(messages.text, "2 of 4 conversations are cut at max_seq_len = 30",
                 "2 of 4 conversations have no answer", "chats.jsonl:2");
  CHECK_REFUSED(files.learned(good, {.max_seq_len = 3}), "no conversation has an answer");
  fs::remove(files.folder / "chat_template.jinja");
  CHECK_REFUSED(files.learned(two_turns), "chats.jsonl:1", "no chat template");
}

TEST_CASE("the answers to one question are held out together") {
  const ChatFiles files;
  json rows;
  for (int i = 0; i < 60; ++i)
    rows.push_back({{"prompt", std::to_string(i % 20)}, {"completion", std::to_string(i)}});
  const fs::path file = files.folder.write("chats.jsonl", as_json_lines(rows));
  std::map<std::string, std::set<Split>> sides;
  for (const Split split : {Split::train, Split::test}) {
    const std::vector<data::Conversation> all = data::read_conversations(file, split);
    CHECK(all.size() == (split == Split::train ? 54 : 6));
    for (const data::Conversation& one : all) sides[one.messages[0].content].insert(split);
  }
  for (const auto& entry : sides) CHECK(entry.second.size() == 1);
}

TEST_CASE("running text keeps its white space, and its rows are the same from shards") {
  const Shell shell;
  std::string text;
  for (int i = 0; i < 300; ++i)
    text += fmt::format("  The caf\u00E9 number {}\tis open.\n{}", i, i % 7 == 0 ? "\n" : "");
  const data::DatasetPtr passages =
      data::documents(shell.directory.write("book.txt", text), Split::train, {.val_fraction = 0});
  const data::TokenizerPtr learned = data::learn_bpe_tokenizer(*passages, 280);
  CHECK(learned->size() == 280);
  CHECK(learned->encode(" number").size() == 1);
  const std::string unseen = "\u65E5\u672C \x01 \U0001F600";
  CHECK(learned->decode(learned->encode(unseen)) == unseen);

  const data::DatasetPtr rows = data::packed_text(passages, learned, {.max_seq_len = 16});
  const Batch all = data::loader(rows, {.batch_size = rows->size()})->batch(0, 0);
  const std::string seen = learned->decode(all.inputs.to_vector<int64_t>());
  CHECK((text.starts_with(seen.substr(0, seen.size() - 3)) && seen.size() > text.size() - 100));
  CHECK(all.inputs.flatten().slice(0, 1).to_vector() ==
        all.targets.flatten().slice(0, 0, -1).to_vector());

  fs::create_directory("tokenizer");
  learned->save("tokenizer", std::nullopt);
  REQUIRE(
      shell
          .run({"data", "tokenize", "-m", "tokenizer", "book.txt", "shards", "--max-seq-len", "16"})
          .status == 0);
  const Batch streamed =
      data::loader(data::mds_tokens({.local = "shards"}, {16}), {.batch_size = rows->size()})
          ->batch(0, 0);
  CHECK(streamed.inputs.to_vector() == all.inputs.to_vector());
  CHECK(streamed.targets.to_vector() == all.targets.to_vector());
  CHECK_FAILS(data::loader(data::mds_tokens({.local = "shards"}, {32}), {})->batch(0, 0),
              "17 tokens", "max_seq_len");
}

}  // namespace stretto::testing
