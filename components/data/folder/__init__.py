"""A folder of the user's own scans, as a dataset."""
