# PhysioNet Challenge 2019: two hospitals, hourly, with sepsis labels
name: physionet2019
path: null # the directory with training_setA or training_setB (archives or unpacked); null downloads them
