# A cluster file. On a login node:
#
#   galscale run TREES out --model MODEL --cluster slurm.yaml --dry-run   # shows the job script
#   galscale run TREES out --model MODEL --cluster slurm.yaml
#
# The keys are those of dask-jobqueue's SLURMCluster, and `jobs`. Only cores and memory are needed.

jobs: 4              # kept in the queue until the command ends; --workers overrides this
cores: 8             # per job; each runs one worker
memory: 16GB         # per job; allow 2 GB a worker
walltime: 02:00:00   # per job; workers retire just before it, and new jobs take over
job_name: galscale

# queue: compute     # the partition
# account: my-project
# job_extra_directives: ["--qos=normal"]
# job_directives_skip: ["--mem"]        # where the site refuses --mem

# Jobs inherit your environment and run this Python. If the compute nodes need more:
# job_script_prologue:
#   - module load hdf5

# The network that the login and compute nodes share; `ip -brief address` lists them.
# interface: ib0
# scheduler_options:
#   interface: eth1                     # where the login node's has another name
#   dashboard_address: 8787             # Dask's dashboard, on loopback; needs bokeh

# The run's TLS key goes into a private folder in here, which the compute nodes must see.
# shared_temp_directory: ~/.cache       # default: the working directory
# log_directory: logs                   # default: the logs are deleted with the key
