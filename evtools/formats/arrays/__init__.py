"""Events in general-purpose containers: NumPy, Parquet and Arrow."""
