#include <nlohmann/json.hpp>

#include "core/files.h"
#include "jinja/render.h"
#include "testing/checks.h"
#include "testing/golden.h"

namespace stretto::testing {
namespace {

std::string rendered(const std::string& source, const data::jinja::Namespace& variables = {}) {
  return data::jinja::render(data::jinja::parse(source), variables);
}

std::string times(const std::string& text, int count) {
  std::string all;
  for (; count > 0; --count) all += text;
  return all;
}

}  // namespace

TEST_CASE("templates render as in transformers, and fail where they fail there") {
  const auto golden =
      nlohmann::ordered_json::parse(read_file(golden_path("chat_templates.json"), 1 << 20))["data"];
  const data::jinja::Namespace variables{{"messages", data::jinja::Value::of_json(golden[0])},
                                         {"eos_token", "</s>"}};
  for (size_t i = 1; i < golden.size(); ++i) {
    const std::string source = golden[i][0];
    INFO(source);
    if (golden[i][1].is_null()) {
      CHECK_FAILS(rendered(source, variables), "line 1: ");
    } else {
      CHECK(rendered(source, variables) == golden[i][1].get<std::string>());
    }
  }
}

TEST_CASE("what a template may not do is refused by name, with its line") {
  CHECK_FAILS(rendered("a\n{% include '/etc/hostname' %}"), "line 2", "'include' is not supported");
  CHECK_FAILS(rendered("\n\n{{ 1 | wordwrap }}"), "line 3", "the filter 'wordwrap'");
  CHECK_FAILS(rendered("{{ 1 is sameas 1 }}"), "the test 'sameas'");
  CHECK_FAILS(rendered("{{ lipsum() }}"), "the function 'lipsum'");
  CHECK_FAILS(rendered("{{ 'a'.zfill(3) }}"), "'zfill'");
  CHECK_FAILS(rendered("{{ 1 < 2 < 3 }}"), "chained comparisons");
  CHECK_FAILS(rendered("{{ ''.__class__.__mro__ }}"), "'__class__' is undefined");
  CHECK_FAILS(rendered("{{ raise_exception('roles must alternate') }}"), "roles must alternate");
}

TEST_CASE("a template runs out of neither time, memory nor stack") {
  CHECK_FAILS(
      rendered("{% for a in range(9999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"),
      "far more steps");
  CHECK_FAILS(rendered("{{ range(1000000) }}"), "more than 100000");
  CHECK_FAILS(rendered("{{ 'ab' * 10 ** 12 }}"), "larger than the limit");
  CHECK_FAILS(rendered("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "too deeply");
  const auto repeating = [](const std::string& value) {
    return "{% set n = namespace(x='ab') %}{% for i in range(999) %}{% set n.x = " + value +
           " %}{% endfor %}";
  };
  CHECK_FAILS(rendered(repeating("[n.x]")), "nested more than");
  CHECK_FAILS(rendered(repeating("[n.x, n.x]")), "larger than the limit");
  for (const auto& around : std::map<std::string, std::string>{
           {"(", ")"}, {"[", "]"}, {"not ", ""}, {"-", ""}, {"1 if 1 else ", ""}}) {
    const std::string source =
        "{{ " + times(around.first, 50'000) + "1" + times(around.second, 50'000) + " }}";
    CHECK_FAILS(rendered(source), "nested too deeply");
  }
  CHECK_FAILS(rendered("{{ 1" + times(" + 1", 50'000) + " }}"), "nested too deeply");
  CHECK_FAILS(rendered(times("{% if 1 %}", 50'000)), "nested too deeply");
}

TEST_CASE("a long conversation is within a template's limits") {
  const data::jinja::Items messages(20'000,
                                    data::jinja::Entries{{"content", std::string(100, 'a')}});
  CHECK(
      rendered(
          "{% for m in messages %}{% if loop.index < messages | length and messages[loop.index] %}"
          "{{ m.content | trim }}{% endif %}{% endfor %}",
          {{"messages", messages}})
          .size() == 1'999'900);
}

}  // namespace stretto::testing
