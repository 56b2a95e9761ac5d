"""`shape_meta` configs: from one file to a dataset and its fitted processors."""
