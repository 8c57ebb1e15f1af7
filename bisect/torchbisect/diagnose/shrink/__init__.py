"""A workload becomes a few lines that show the same change."""
