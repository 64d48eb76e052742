# Simulated lactate and heart rate at three hospitals
name: three_wards
patients: 150
seed: 0
