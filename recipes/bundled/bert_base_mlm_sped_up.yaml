# The same as bert_base_mlm with the language methods, and 30% of the tokens masked
# Give --datadir. The optimizer's settings are those of MosaicML's BERT benchmark.
model:
  bert_mlm: {hidden_size: 768, num_hidden_layers: 12, num_attention_heads: 12, intermediate_size: 3072,
             attention_probs_dropout_prob: 0}
tokenizer: {vocab_size: 30522}  # Or name a vocab.txt, in vocab.
train_dataset:
  masked_text: {max_seq_len: 128, val_fraction: 0.01, mlm_probability: 0.3}
val_dataset:
  masked_text: {mlm_probability: 0.15}
metrics: [masked_accuracy, language_cross_entropy, language_perplexity]
optimizers:
  decoupled_adamw: {lr: 5.0e-4, betas: [0.9, 0.98], eps: 1.0e-6, weight_decay: 1.0e-5}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.06dur, alpha_f: 0.02}
algorithms:
  - alibi: {train_sequence_length_scaling: 1}
  - gated_linear_units: {}
  - low_precision_layernorm: {}
  - seq_length_warmup: {max_seq_length: 128}
callbacks: [speed_monitor]
max_duration: 70000ba
eval_interval: 2000ba
save_interval: 1000ba
save_num_checkpoints_to_keep: 2
train_batch_size: 4096
device_train_microbatch_size: 32  # On a GPU, auto finds the most that fits.
accumulate_train_batch_on_tokens: true
eval_batch_size: 32
seed: 17
