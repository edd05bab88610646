"""YAML files as typed values, with every mistake traced to its line."""
