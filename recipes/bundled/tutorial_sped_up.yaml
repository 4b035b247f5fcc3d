# Composer's tutorial, second half: the same with three speed-up methods
model:
  resnet_cifar: {model_name: resnet_56, num_classes: 10}
train_dataset:
  cifar10: {is_train: true, shuffle: true, drop_last: false, augment: false,
            mean: [0.507, 0.487, 0.441], std: [0.267, 0.256, 0.276]}
val_dataset:
  cifar10: {is_train: false, mean: [0.507, 0.487, 0.441], std: [0.267, 0.256, 0.276]}
optimizers:
  decoupled_sgdw: {lr: 0.05, momentum: 0.9, weight_decay: 2.0e-3}
schedulers:
  - linear_decay_with_warmup: {t_warmup: 1ep, alpha_i: 1.0, alpha_f: 1.0}
algorithms:
  - label_smoothing: {smoothing: 0.1}
  - blurpool: {}
  - progressive_resizing: {initial_scale: 0.6, finetune_fraction: 0.34, whole_epochs: true}
max_duration: 3ep
train_batch_size: 1024
eval_batch_size: 1024
seed: 42
