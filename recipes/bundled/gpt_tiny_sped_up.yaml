# The same as gpt_tiny with Muon and five methods, in fewer steps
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
  adamw: {lr: 1.0e-2, betas: [0.8, 0.95], weight_decay: 0}
parameter_groups:
  - match: ['*.c_*.weight']
    optimizers: {muon: {lr: 0.02, momentum: 0.9, in_bfloat16: false}}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.02dur}
algorithms:
  - qk_norm: {}
  - squared_relu: {}
  - zeroed_projections: {}
  - logit_cap: {}
  - seq_length_warmup: {min_seq_length: 32, step_size: 32, duration: 0.5, truncate: false}
callbacks: [speed_monitor]
grad_clip_norm: 1
max_duration: 470ba
eval_interval: 0.2dur
save_interval: 500ba
save_num_checkpoints_to_keep: 2
train_batch_size: 16
seed: 17
