# Pre-trains BERT-Large on your text
# Give --datadir. The optimizer's settings are those of MosaicML's BERT benchmark.
model:
  bert_mlm: {hidden_size: 1024, num_hidden_layers: 24, num_attention_heads: 16, intermediate_size: 4096}
tokenizer: {vocab_size: 30522}  # Or name a vocab.txt, in vocab.
train_dataset:
  masked_text: {max_seq_len: 128, val_fraction: 0.01}
val_dataset:
  masked_text: {mlm_probability: 0.15}
metrics: [masked_accuracy, language_cross_entropy, language_perplexity]
optimizers:
  decoupled_adamw: {lr: 2.0e-4, betas: [0.9, 0.98], eps: 1.0e-6, weight_decay: 1.0e-5}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.06dur, alpha_f: 0.02}
callbacks: [speed_monitor]
max_duration: 70000ba
eval_interval: 2000ba
save_interval: 1000ba
save_num_checkpoints_to_keep: 2
train_batch_size: 4096
device_train_microbatch_size: 16  # On a GPU, auto finds the most that fits.
accumulate_train_batch_on_tokens: true
eval_batch_size: 32
seed: 17
