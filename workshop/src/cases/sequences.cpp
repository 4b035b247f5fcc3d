#include <cmath>
#include <utility>

#include "cases/cases.h"
#include "stretto/core/random.h"

namespace stretto::kernels {
namespace {

/// For a scope, dropout draws what `kept` does in PyTorch's expressions.
class FixedDraws {
 public:
  FixedDraws() = default;
  FixedDraws(const FixedDraws&) = delete;
  FixedDraws& operator=(const FixedDraws&) = delete;
  ~FixedDraws() { default_generator() = saved_; }

 private:
  Generator saved_ =
      std::exchange(default_generator(), Generator((1ULL << 40U) + 7, (1ULL << 33U) + 5));
};

Tensor slopes_for(const Tensor& query) { return to(alibi_slopes(query.size(-2)), query.device()); }

void add_token_layers(OpCases& cases) {
  for (const Shape& ids : {Shape{1}, Shape{3, 11}}) {
    cases.push_back({"F.embedding(a, b)", {{ids, 0, 5, Role::index}, {{5, 7}}}, [](Args x) {
                       return embedding(x[0], x[1]);
                     }});
  }
  for (const Shape& shape : {Shape{1, 7}, Shape{2, 5, 12}, Shape{3, 133}, Shape{2, 264}}) {
    const Input rows{shape, -1, 3};
    const Input channels{{shape[shape.size() - 1]}, 0.5, 1.5};
    cases.push_back(
        {"F.layer_norm(a, a.shape[-1:])", {rows}, [](Args x) { return layer_norm(x[0]); }});
    cases.push_back({"F.layer_norm(a + d, b.shape, b, c, 0.1)",
                     {rows, channels, channels, rows},
                     [](Args x) { return layer_norm(x[0], {x[1], x[2], 0.1, x[3]}); }});
    cases.push_back({"F.layer_norm(a * kept(a.shape, 0.25, a) + d, b.shape, b, c)",
                     {rows, channels, channels, rows},
                     [](Args x) {
                       const FixedDraws draws;
                       return layer_norm(x[0], {x[1], x[2], 1e-5, x[3], 0.25});
                     }});
  }
  for (const auto& [rows, width] : {std::pair<int64_t, int64_t>(1, 7), {35, 20}}) {
    cases.push_back({"F.gelu(F.linear(a, b, c))",
                     {{{1, rows, 5}}, {{width, 5}}, {{width}}},
                     [](Args x) { return linear_gelu(x[0], x[1], x[2]); }});
  }
  cases.push_back({"F.cross_entropy(a, b, ignore_index=1)",
                   {{{5, 131}, -6, 6}, {{5}, 0, 3, Role::index}},
                   [](Args x) { return cross_entropy(x[0], x[1], {.ignore_index = 1}); }});
}

void add_attention(OpCases& cases) {
  // The batch, the queries, the keys, the heads and their channels.
  for (const Shape& sizes : {Shape{1, 2, 3, 1, 5}, Shape{4, 5, 5, 3, 8}, Shape{1, 37, 35, 1, 12},
                             Shape{1, 3, 18, 1, 72}}) {
    const Input query{{sizes[0], sizes[1], sizes[3], sizes[4]}};
    const Input key{{sizes[0], sizes[2], sizes[3], sizes[4]}};
    const Input lengths{{sizes[0]}, sizes[0] > 1 ? -1.0 : 2.0, sizes[2] + 2.0, Role::index};
    cases.push_back({"attend(a, b, c, d, scale=0.7)", {query, key, key, lengths}, [](Args x) {
                       return attention(x[0], x[1], x[2], {.key_lengths = x[3], .scale = 0.7});
                     }});
    cases.push_back({"attend(a, b, c, causal=True, alibi=True)", {query, key, key}, [](Args x) {
                       return attention(x[0], x[1], x[2],
                                        {.causal = true, .alibi_slopes = slopes_for(x[0])});
                     }});
    cases.push_back({"attend_dropping(a, b, c, 0.25)", {query, key, key}, [](Args x) {
                       const FixedDraws draws;
                       return attention(x[0], x[1], x[2], {.dropout = 0.25});
                     }});
  }
  const Input heads{{2, 6, 2, 8}};
  cases.push_back({"attend(a, b, c)", {heads, heads, heads}, [](Args x) {
                     return attention(x[0], x[1], x[2]);
                   }});
  const Input rows{{14, 3, 4}};
  cases.push_back({"attend_packed(a, b, c, [4, 0, 9, 1])", {rows, rows, rows}, [](Args x) {
                     return attention(x[0], x[1], x[2],
                                      PackedSequences({4, 0, 9, 1}, x[0].device()),
                                      {.alibi_slopes = slopes_for(x[0])});
                   }});
}

void add_attention_variants(OpCases& cases) {
  const Input query{{2, 5, 4, 8}};
  const Input key{{2, 9, 2, 8}};
  cases.push_back({"attend(a, b, c, causal=True, offset=4)", {query, key, key}, [](Args x) {
                     return attention(x[0], x[1], x[2], {.causal = true, .query_offset = 4});
                   }});
  cases.push_back(
      {"attend(a, b, c, causal=True, alibi=True, offset=2)", {query, key, key}, [](Args x) {
         return attention(x[0], x[1], x[2],
                          {.causal = true, .alibi_slopes = slopes_for(x[0]), .query_offset = 2});
       }});
  for (const Input& bias : {Input{{4, 5, 9}}, Input{{2, 1, 1, 9}, -1, 1, Role::constant}}) {
    cases.push_back({"attend(a, b, c, bias=d)", {query, key, key, bias}, [](Args x) {
                       return attention(x[0], x[1], x[2], {.bias = x[3]});
                     }});
  }
  // The first query is left without a key.
  cases.push_back(
      {"attend(a, b, c, bias=torch.where(d > 0, 0, -torch.inf).to(a.dtype), causal=True)",
       {query, key, key, {{9}, 0, 3, Role::index}},
       [](Args x) {
         const Tensor bias = where(x[3] > 0, zeros({9}, options_of(x[0])), -INFINITY);
         return attention(x[0], x[1], x[2], {.causal = true, .bias = bias});
       }});
  for (const std::vector<int64_t>& lengths : {std::vector<int64_t>{3, 0, 7}, {5, 5}}) {
    cases.push_back({lengths.size() == 3 ? "attend_packed(*a.unbind(1), [3, 0, 7])"
                                         : "attend_packed(*a.unbind(1), [5, 5])",
                     {{{10, 3, 2, 8}}},
                     [lengths](Args x) {
                       return attention(x[0], PackedSequences(lengths, x[0].device()),
                                        {.alibi_slopes = slopes_for(x[0])});
                     }});
  }
}

}  // namespace

void add_sequence_cases(OpCases& cases) {
  add_token_layers(cases);
  add_attention(cases);
  add_attention_variants(cases);
}

}  // namespace stretto::kernels
