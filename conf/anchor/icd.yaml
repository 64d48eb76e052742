# The stay's ICD-10 blocks, multi-hot
name: icd
