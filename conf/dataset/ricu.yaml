# Your hourly ricu export or YAIB cohort: dyn.parquet, sta.parquet and perhaps outc.parquet
name: ricu
path: null # their directory, or a directory with one such directory for each site
static: null # an extra table with a row for each stay, such as eICU's patient.csv.gz
columns: {} # where a stay column is, in sta.parquet or that table, as in dataset.columns.site=hospital_id
shift_hours: true # ricu rounds times down, so move each to the end of its interval; false takes them as exported
running_totals: [] # amounts that accumulate from row to row, as in [urine]
encoding: utf-8 # these four say how to read that table, as for dataset=table
separator: null
decimal: null
missing: []
