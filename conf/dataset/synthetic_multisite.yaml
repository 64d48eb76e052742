# Nine simulated hospitals, three of them far from the rest
name: synthetic_multisite
patients: 2700
seed: 0
