"""A folder for each thing that is checked, with its words in checks.yaml and any steps in feature.py."""
