# Your event stream in the Medical Event Data Standard, split into ICU stays
name: meds
path: null # the dataset's root, with the directories data and metadata
mapping: mimic_iv # or eicu, or your own YAML file from codes to concepts
site_columns: null # the columns that name the hospital; null takes site_id_columns from the metadata, [] is one site
running_totals: [] # amounts that accumulate from event to event, as in [urine]
