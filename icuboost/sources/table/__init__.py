"""The reader of user-supplied CSV, Excel and Parquet tables and DataFrames."""
