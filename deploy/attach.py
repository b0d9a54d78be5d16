"""Attaching a notebook to SLURM: paste these lines into one, or run them with a cluster file.

Start Jupyter on the login node, where it listens on loopback and asks for a token:

    jupyter lab --no-browser --port 8888

and reach it, with Dask's dashboard if the cluster file turns that on, from your own machine:

    ssh -L 8888:127.0.0.1:8888 -L 8787:127.0.0.1:8787 LOGIN_NODE

If Jupyter itself runs inside a job, write "allocation" in place of the file.
"""

import sys

import galscale

cluster_file, catalogue = sys.argv[1:]

# Submits the jobs and returns once a worker has connected, over TLS. It is Dask's default client.
client = galscale.cluster(cluster_file)

galaxies = galscale.open(catalogue)
print(f"Stellar mass in the catalogue: {float(galaxies.stellar_mass.sum()):.4g} Msun")

# Cancels the jobs and deletes the key. So does restarting the kernel.
client.close()
