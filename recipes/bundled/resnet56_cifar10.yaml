# Composer's full CIFAR-10 schedule for ResNet-56: 160 epochs, best run on a GPU
model:
  resnet_cifar: {model_name: resnet_56, num_classes: 10, initializers: [kaiming_normal, bn_uniform]}
train_dataset:
  cifar10: {}
val_dataset:
  cifar10: {}
optimizers:
  decoupled_sgdw: {lr: 1.2, momentum: 0.9, weight_decay: 2.0e-3}
schedulers:
  - multistep_with_warmup: {t_warmup: 5ep, milestones: [80ep, 120ep], gamma: 0.1}
max_duration: 160ep
train_batch_size: 1024
eval_batch_size: 1000
seed: 17
dataloader: {num_workers: 8}
