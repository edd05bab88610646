# All that hotfire may do. Apply it in the namespace that has production's Secrets and claims:
#   kubectl apply --namespace NAMESPACE --filename rights.yaml
# If the runners are in another namespace, create the ServiceAccount there, and add that namespace to the subject.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hotfire
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hotfire
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To run hotfire from outside the cluster, add:
  # - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hotfire
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hotfire
subjects:
  - kind: ServiceAccount
    name: hotfire
