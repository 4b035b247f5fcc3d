# The same as bert_tiny_mlm with two language methods
# Give --datadir: a text file, or a folder of them.
model:
  bert_mlm: {hidden_size: 128, num_hidden_layers: 2, num_attention_heads: 8, intermediate_size: 512,
             hidden_dropout_prob: 0, attention_probs_dropout_prob: 0, initializer_range: 0.06}
tokenizer: {vocab_size: 4096}
train_dataset:
  # In longer rows, attention takes many times as long to find the neighbouring words.
  masked_text: {max_seq_len: 32, val_fraction: 0.05}
val_dataset:
  masked_text: {}
metrics: [masked_accuracy, language_cross_entropy, language_perplexity]
optimizers:
  adamw: {lr: 2.0e-3, betas: [0.9, 0.98], eps: 1.0e-6}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.06dur, alpha_f: 0.02}
algorithms:
  - gated_linear_units: {}
  - seq_length_warmup: {max_seq_length: 32, step_size: 2, duration: 0.6}
callbacks: [speed_monitor]
grad_clip_norm: 1
max_duration: 2500ba
eval_interval: 250ba
save_interval: 500ba
save_num_checkpoints_to_keep: 2
train_batch_size: 64
accumulate_train_batch_on_tokens: true
seed: 17
