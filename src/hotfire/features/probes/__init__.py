"""The requests that follow the last load. `answers` and `api` share one step, since either may kill the engine."""
