"""A backbone, a dataset and a calibrator from outside anyshot3d. docs/extending.md goes through them."""
