"""An engine in a pod. It needs no rights but those on pods, with exec and logs, so it polls."""
