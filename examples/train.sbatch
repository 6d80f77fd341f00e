#!/bin/bash
# A training job that pauses before its time runs out, and requeues itself until the model is saved.
#   sbatch examples/train.sbatch --model M --train train.csv --batch-size 128 --out model
# sbatch's own flags override these. Every attempt may have other nodes, and the model's bytes stay the same.
#SBATCH --job-name=lockstep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

mpirun --bind-to none "${LOCKSTEP:-lockstep}" train "$@" --resume &
launcher=$!

# Slurm warns only this script. mpirun hands the signal to the ranks, which write a checkpoint and exit with 75.
trap 'warned=true; kill -USR1 "$launcher"' USR1
warned=true
while $warned; do # a signal ends `wait` early
    warned=false
    wait "$launcher"
    status=$?
done

((status == 75)) || exit "$status"
scontrol requeue "$SLURM_JOB_ID"
