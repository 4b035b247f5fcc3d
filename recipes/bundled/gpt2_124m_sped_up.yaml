# The same as gpt2_124m with Muon and five methods, on half the tokens
# Give --datadir: the folder of the train and val shards that `stretto data tokenize` has written.
model:
  # The vocabulary is filled up to a multiple of 128, for the tensor cores.
  gpt2: {vocab_size: 50304, resid_pdrop: 0, embd_pdrop: 0, attn_pdrop: 0}
tokenizer: {type: bpe, vocab: openai-community/gpt2}
train_dataset:
  packed_text: {max_seq_len: 1024, val_fraction: 0.01}
val_dataset:
  packed_text: {}
optimizers:
  adamw: {lr: 3.6e-3, betas: [0.9, 0.95], weight_decay: 0}
parameter_groups:
  - match: ['*.c_*.weight']
    optimizers: {muon: {lr: 0.02}}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 100ba}
algorithms:
  - qk_norm: {}
  - squared_relu: {}
  - zeroed_projections: {}
  - logit_cap: {cap: 30}
  - seq_length_warmup: {min_seq_length: 256, step_size: 256, truncate: false}
callbacks: [speed_monitor]
grad_clip_norm: 1
max_duration: 9500ba
eval_interval: 250ba
eval_subset_num_batches: 20
save_interval: 1000ba
save_num_checkpoints_to_keep: 2
train_batch_size: 512
eval_batch_size: 64
device_train_microbatch_size: 16
seed: 17
