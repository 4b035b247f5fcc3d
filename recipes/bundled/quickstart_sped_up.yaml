# quickstart_baseline with three speed-up methods
model:
  resnet_cifar: {model_name: resnet_20, num_classes: 10, in_channels: 1}
train_dataset:
  fashion_mnist: {datadir: /usr/share/datasets/fashion-mnist, mean: 0.286, std: 0.353}
val_dataset:
  fashion_mnist: {datadir: /usr/share/datasets/fashion-mnist, mean: 0.286, std: 0.353}
optimizers:
  decoupled_sgdw: {lr: 0.1, momentum: 0.9, weight_decay: 5.0e-5}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 0.2dur}
algorithms:
  - label_smoothing: {smoothing: 0.1}
  - blurpool: {}
  - progressive_resizing: {initial_scale: 0.6, delay_fraction: 0.4, finetune_fraction: 0.2}
max_duration: 468ba
eval_interval: 117ba
train_batch_size: 128
eval_batch_size: 250
seed: 42
