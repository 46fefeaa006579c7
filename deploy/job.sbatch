#!/bin/sh
# Runs a program on 4 nodes of 2 ranks:
#
#   go build -o heat ./examples/heat
#   sbatch deploy/job.sbatch ./heat --size 2048
#
# Options before the script's name replace those below. For GPUs, add
# --gpus-per-node: ranks must see all the GPUs of their node, and take one each.
#SBATCH --job-name=gorun
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --time=00:10:00

# The secret is ~/.gorun/secret, made on first use. If the nodes do not share a
# home, name a file that they all have:
# export GORUN_SECRET_FILE=/project/me/gorun-secret

# Some versions of srun do not take --cpus-per-task over from sbatch.
exec srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@"
