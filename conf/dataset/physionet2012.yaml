# PhysioNet Challenge 2012: one hospital, four ICU types, 48 hours to the minute
name: physionet2012
path: null # the directory with set-a, set-b or set-c (archives or unpacked) and their Outcomes files; null downloads them
