#!/bin/bash
# Runs a command inside one allocation, with a worker for each task on every node. Nothing more is
# submitted. With galscale's environment active:
#
#   sbatch allocation.sbatch run TREES out --model MODEL
#
# If the time runs out, submit it again and it goes on. To choose the network or keep the workers'
# log, give --cluster a file with `allocation: true` and `interface` or `log_directory`.

#SBATCH --job-name=galscale
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=32
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00

exec galscale "$@" --cluster allocation
