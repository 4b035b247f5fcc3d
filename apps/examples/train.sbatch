#!/usr/bin/env bash
# sbatch train.sbatch RECIPE RUN_DIRECTORY [KEY=VALUE ...]
# With GPUs, add --gpus-per-node to match --ntasks-per-node. --gpus-per-task can hide them from NCCL.
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=2
#SBATCH --time=4:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
recipe=$1 run=$2
shift 2

# Once it has begun, a run follows its own copy of the recipe.
[[ -e $run/config.yaml ]] && recipe=$run/config.yaml

# Ranks end by themselves, and --wait kills a frozen one. Killing on a bad exit would use SIGTERM,
# and so pass a failure off as pre-emption.
srun --mpi=pmix --kill-on-bad-exit=0 --wait=30 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  stretto train -f "$recipe" --run-dir "$run" autoresume=true "$@"
status=$?

# Warned of its time limit or of pre-emption, the run has saved. scancel ends this script too.
((status == 143)) && scontrol requeue "$SLURM_JOB_ID"
exit $status
