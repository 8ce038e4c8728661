"""Data Caterer's validations: checks of what a destination holds, written in Spark SQL."""
