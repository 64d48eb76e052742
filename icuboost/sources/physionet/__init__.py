"""The PhysioNet/Computing in Cardiology Challenges of 2012 and 2019."""
