"""The Kubernetes API, as far as hotfire uses it: the pods of one namespace."""
