# Fine-tunes a pre-trained BERT to classify your texts
# Set load_path to a name on the hub, a model folder or a run directory, and give --datadir: a CSV, TSV
# or JSON Lines file with the columns text and label.
model:
  bert_classification: {}
load_path: bert-base-uncased
load_weights_only: true
train_dataset:
  labelled_text: {max_seq_len: 128, drop_last: false}
val_dataset:
  labelled_text: {}
metrics: [accuracy, cross_entropy, f1, matthews_correlation]
optimizers:
  adamw: {lr: 3.0e-5, eps: 1.0e-6}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.1dur}
grad_clip_norm: 1
max_duration: 3ep
train_batch_size: 16
seed: 17
