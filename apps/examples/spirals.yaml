# For the program in spirals.cpp.
model: {mlp: {width: 64}}
train_dataset: {spirals: {shuffle: true}}
val_dataset: spirals
optimizers: {adamw: {lr: 0.01}}
algorithms: [{jitter: {deviation: 0.05}}, label_smoothing]
max_duration: 10ep
train_batch_size: 50
seed: 42
