# Any stay columns or features, such as anchor.columns=[site,age]
name: columns
columns: [environment] # text is categorical, and numbers are continuous
categorical: [] # numeric columns that are categories, such as a year
