# The external model as it is: the reference, which is always included
name: source_only
