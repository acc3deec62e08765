"""What is learned in closed form from frozen features, in NumPy and SciPy."""
