# From the root of a clone, on a file system that the compute nodes see:
#
#   conda env create --file deploy/environment.yml
#   conda activate galscale
name: galscale
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - pip:
      # pip runs in this file's folder, so `..` is the clone.
      - ..[notebooks]
      - bokeh # for Dask's dashboard
      - jupyterlab
