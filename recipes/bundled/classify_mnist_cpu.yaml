# Composer's stock MNIST classifier, on the CPU
model:
  mnist_classifier: {num_classes: 10, initializers: [kaiming_normal, bn_uniform]}
train_dataset:
  mnist: {is_train: true, shuffle: true, drop_last: true}
val_dataset:
  mnist: {is_train: false}
optimizers:
  sgd: {lr: 0.1, momentum: 0.9, weight_decay: 1.0e-4}
schedulers:
  - cosine_decay: {}
dataloader: {num_workers: 1}
max_duration: 10ep
train_batch_size: 2048
eval_batch_size: 1000
seed: 42
device: cpu
precision: fp32
