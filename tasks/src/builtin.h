#pragma once

#include <array>

#include "stretto/tasks/registry.h"

// Stretto's own architectures, tasks and tokenizers. Each has a file that defines its function.
namespace stretto::tasks {

void add_resnets(Registry& registry);
void add_efficientnets(Registry& registry);
void add_vits(Registry& registry);
void add_small_classifiers(Registry& registry);
void add_bert(Registry& registry);
void add_decoders(Registry& registry);

void add_classification(Registry& registry);
void add_masked_language_modeling(Registry& registry);
void add_causal_language_modeling(Registry& registry);
void add_regression(Registry& registry);
void add_multi_label(Registry& registry);
void add_tagging(Registry& registry);
void add_embedding(Registry& registry);
void add_segmentation(Registry& registry);

void add_word_piece(Registry& registry);
void add_bpe(Registry& registry);

/// In the order in which they are listed. The first tokenizer is a recipe's default.
inline constexpr std::array builtin_additions{add_resnets,
                                              add_efficientnets,
                                              add_vits,
                                              add_small_classifiers,
                                              add_bert,
                                              add_decoders,
                                              add_classification,
                                              add_masked_language_modeling,
                                              add_causal_language_modeling,
                                              add_regression,
                                              add_multi_label,
                                              add_tagging,
                                              add_embedding,
                                              add_segmentation,
                                              add_word_piece,
                                              add_bpe};

}  // namespace stretto::tasks
