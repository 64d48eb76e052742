# This machine's cores
name: local
cores: null # null takes all that are available
backend: threading # or loky (processes), or any other joblib back end
min_threads: 1 # per job; more threads mean fewer jobs at once, and so less memory
cache_gb: 10 # finished jobs are kept up to this size; 0 keeps none
