"""The course of `predict`: from files to labelled files, here or on a cluster."""
