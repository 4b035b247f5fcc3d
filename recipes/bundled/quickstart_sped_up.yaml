# The accuracy of quickstart_baseline in about half its time
model:
  resnet_cifar: {model_name: resnet_20, num_classes: 10, in_channels: 1}
train_dataset:
  fashion_mnist: {datadir: /usr/share/datasets/fashion-mnist, mean: 0.286, std: 0.353}
val_dataset:
  fashion_mnist: {datadir: /usr/share/datasets/fashion-mnist, mean: 0.286, std: 0.353}
optimizers:
  sgd: {lr: 0.3, momentum: 0.9, nesterov: true}
parameter_groups:
  - match: ['*conv*', '*.shortcut.0.*']
    optimizers:
      muon: {lr: 0.06, momentum: 0.8, ns_steps: 3, normalize_weights: true, in_bfloat16: false}
schedulers:
  - linear_decay: {}
algorithms:
  - label_smoothing: {smoothing: 0.1}
  - progressive_resizing: {initial_scale: 0.5, delay_fraction: 0.2, finetune_fraction: 0.4}
max_duration: 260ba
eval_interval: 130ba
train_batch_size: 128
eval_batch_size: 250
seed: 42
