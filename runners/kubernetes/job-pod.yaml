# ARC runs a job's steps in a second pod, which does not get the runner's rights. This gives it hotfire's account.
# Apply it in the runners' namespace.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hotfire-job-pod
data:
  content: |
    metadata:
      labels:
        hotfire.runner: "true"
    spec:
      serviceAccountName: hotfire
