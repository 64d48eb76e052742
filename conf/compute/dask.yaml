# The workers of a running Dask scheduler
name: dask
address: "" # such as tls://HOST:8786
tls_ca_file: null # null takes each of these three from Dask's own configuration
tls_cert: null
tls_key: null
allow_unencrypted: false # true sends patient data to other machines over tcp://
wait_seconds: 30 # for the scheduler to answer, and for it to have a worker
min_threads: 1 # per job; more threads mean fewer jobs at once, and so less memory
cache_gb: 10 # finished jobs are kept on this machine up to this size; 0 keeps none
