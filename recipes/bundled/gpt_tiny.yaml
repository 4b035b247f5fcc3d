# A four-layer GPT that learns from a few megabytes of your text, in minutes on a CPU
# Give --datadir: a text file, or a folder of them.
model:
  gpt2: {vocab_size: 2048, n_positions: 128, n_embd: 128, n_layer: 4, n_head: 4,
         resid_pdrop: 0, embd_pdrop: 0, attn_pdrop: 0}
tokenizer: {type: bpe, vocab_size: 2048}
train_dataset:
  packed_text: {max_seq_len: 128, val_fraction: 0.02}
val_dataset:
  packed_text: {}
optimizers:
  adamw: {lr: 3.0e-3, betas: [0.9, 0.95], weight_decay: 0.1}
parameter_groups:
  - match: ['*.bias', '*.ln_*']
    optimizers: {adamw: {weight_decay: 0}}
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 0.05dur}
callbacks: [speed_monitor]
grad_clip_norm: 1
max_duration: 1500ba
eval_interval: 0.2dur
save_interval: 500ba
save_num_checkpoints_to_keep: 2
train_batch_size: 16
seed: 17
