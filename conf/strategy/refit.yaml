# New leaf values or coefficients, shrunk towards the external model's
name: refit
