# With this in the cluster, hotfire's pods evict nothing, and give way to any ordinary pod. It needs a cluster's admin.
# An autoscaler adds no node for a priority under -10.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: hotfire
value: -1
preemptionPolicy: Never
description: The engines that hotfire tests.
