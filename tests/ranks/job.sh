# What the checks of whole jobs share. Each takes the stretto program as its argument.
# shellcheck shell=bash
fail() {
  echo "FAILED: $1" >&2
  tail -n 20 ./*log >&2
  exit 1
}

skip() {
  echo "skipped: $1"
  exit 77
}

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "still not so after $1 seconds: ${*:2}"
    sleep 0.02
  done
}

batches_logged() { grep -c loss/train/total run/metrics.jsonl 2>/dev/null || true; }
has_logged() { [[ $(batches_logged) -ge $1 ]]; }

# write_recipe BATCHES
write_recipe() {
  cat >recipe.yaml <<END
model: {resnet_cifar: {model_name: resnet_20}}
train_dataset: {synthetic: {data_shape: [3, 16, 16], total_dataset_size: 500}}
optimizers: {adamw: {lr: 0.001}}
algorithms: [mixup]
train_batch_size: 32
max_duration: $1ba
seed: 3
zero_stage: 2
sync_batch_norm: true
device: cpu
END
}

# matches_run DIRECTORY: whether run/ has the same weights, and logged each of the same losses once.
matches_run() {
  local what
  for what in weights_in losses_in; do
    { $what run >found && $what "$1" >expected && [[ -s found ]]; } || fail "no $what run or $1"
    cmp found expected || fail "$what run and $1 differ"
  done
}
losses_in() { grep -o '"loss/train/total": *[^,}]*' "$1/metrics.jsonl"; }
weights_in() {
  local file=$1/weights.safetensors
  tail -c +$((9 + $(od -An -N8 -tu8 "$file"))) "$file"
}
