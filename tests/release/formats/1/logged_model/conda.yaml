channels:
- conda-forge
dependencies:
- python=3.15.1
- pip
- pip:
  - mlflow==3.19.0
  - icuboost>=0.1.0
name: mlflow-env
