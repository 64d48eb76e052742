# Your own CSV, TSV, Excel or Parquet file, wide or long
name: table
path: null # the table of measurements
sheet: null # its sheet, if a workbook has several tables
static: null # an optional table with one row for each stay or patient
static_sheet: null # its sheet; without dataset.static, a sheet of dataset.path

mapping: null # a YAML file of columns, units and codes, or sao2_paper
columns: {} # adds to the mapping, as in dataset.columns.lact=Laktat
units: {} # likewise, as in dataset.units.crea=umol/L
labels: [] # columns or variables that hold labels, besides label, outcome and death
running_totals: [] # amounts that are charted as running totals, such as [urine]
task_label: ${oc.select:task.label,null} # read as a label too, if the data have it

encoding: utf-8
static_encoding: null # of dataset.static; null takes dataset.encoding
missing: [] # further spellings of a missing value, such as [-999, hemolyzed]

# With null, the run stops where the file leaves the matter open.
patient_ids: null # ids that repeat across sites are: global or per_site
long_gaps: null # at over 7 days without a row: split the stay, or keep it
separator: null # comma, semicolon, tab or pipe
short_rows: null # pad: rows may leave out their last cells
decimal: null # point or comma
censored: null # for <0.5, take the limit, take half, or drop
unreadable: null # drop: leave out cells that are no number or time
date_order: null # dmy, mdy or ymd
timezone: null # of times without an offset, such as Europe/Zurich or UTC
repeated_hour: null # in the night when clocks go back: earlier, later or drop
