# Simulated ventilated patients with hourly SaO2 and six gas-rig signals
name: synthetic_ventilator
patients: 31 # about 150 hours each
seed: 0
