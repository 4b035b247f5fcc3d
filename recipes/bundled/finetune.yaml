# Fine-tunes published ResNet weights on a folder of your images
# Set load_path and model.resnet.num_classes, and give --datadir. The folder at load_path sets the
# depth and the preprocessing, and its head is kept if it has the same classes.
model:
  resnet: {model_name: resnet18, num_classes: 2}
load_path: resnet18.a1_in1k
load_weights_only: true
train_dataset:
  image_folder: {crop_size: 224, crop_scale: [0.35, 1], drop_last: false}
val_dataset:
  image_folder: {}
optimizers:
  adamw: {lr: 3.0e-4}
parameter_groups:
  - match: [fc.*]  # The head starts from nothing, and so learns faster.
    optimizers: {adamw: {lr: 3.0e-3}}
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 0.1dur}
max_duration: 5ep
train_batch_size: 32
seed: 42
dataloader: {num_workers: 4}
