# The accuracy of resnet20_baseline in under half its time
model:
  resnet_cifar: {model_name: resnet_20, num_classes: 10}
train_dataset:
  cifar10: {crop_padding: 2, padding_mode: reflect, alternate_flips: true}
val_dataset:
  cifar10: {}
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
  - progressive_resizing: {initial_scale: 0.5, delay_fraction: 0.2, finetune_fraction: 0.4, whole_epochs: true}
max_duration: 5ep
train_batch_size: 128
eval_batch_size: 500
seed: 42
