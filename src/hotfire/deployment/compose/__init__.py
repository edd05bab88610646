"""A compose file. `project` has Compose read it, and `service` takes each service from the result."""
