# One Slurm job for each run. A job that times out or is pre-empted is queued again, and resumes.
# Add your site's settings, as in hydra.launcher.partition=gpu.
defaults:
  - submitit_slurm

timeout_min: 720
max_num_timeout: 20
cpus_per_task: 8
mem_gb: 16
gres: gpu:1
