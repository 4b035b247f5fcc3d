# The mild recipe with MixUp and SAM: 135 epochs, for a GPU
model:
  resnet:
    model_name: resnet50
    num_classes: 1000
    initializers: [kaiming_normal, bn_uniform, linear_log_constant_bias]
    loss_name: binary_cross_entropy_with_logits
train_dataset:
  imagenet: {crop_size: 176}
val_dataset:
  imagenet: {resize_size: 232, crop_size: 224}
optimizers:
  decoupled_sgdw: {lr: 2.048, momentum: 0.875, weight_decay: 5.0e-4}
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 8ep}
algorithms:
  - blurpool: {}
  - channels_last: {}
  - ema: {half_life: 100ba, update_interval: 20ba, warmup: false}
  - progressive_resizing: {initial_scale: 0.5, delay_fraction: 0.4, finetune_fraction: 0.2, whole_epochs: true}
  - label_smoothing: {smoothing: 0.1}
  - mixup: {alpha: 0.2}
  - sam: {rho: 0.5, interval: 10}
max_duration: 135ep
train_batch_size: 2048
device_train_microbatch_size: 256  # What each of eight GPUs would get.
eval_batch_size: 256
seed: 42
dataloader: {num_workers: 8, prefetch_factor: 1}
