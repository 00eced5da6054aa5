"""Point-cloud files as people have them: read, brought to metres, and written back with labels."""
