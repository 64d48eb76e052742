# Workers that Slurm starts for this command, connected by TLS
name: slurm
allocations: 2 # Slurm jobs; each is one worker on one node
cores: 8 # per allocation, as are the next two
memory_gb: 32
hours: 4
partition: null
account: null
sbatch: [] # further options, such as ['--qos=short']
prologue: [] # shell lines before a worker starts, such as ['module load python']
interface: null # the network to use, such as ib0; null takes the address of this machine's name
folder: null # for keys and logs, visible from every node; null is in icuboost's cache
min_threads: 1 # per job; more threads mean fewer jobs at once, and so less memory
cache_gb: 10 # finished jobs are kept on this machine up to this size; 0 keeps none
