"""Kubernetes manifests. `render` has Helm or Kustomize make them, `workloads` finds their pods, and `pod` reads one."""
