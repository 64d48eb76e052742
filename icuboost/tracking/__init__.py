"""The MLflow store, and the formats of stored runs and configs."""
