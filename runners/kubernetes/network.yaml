# Only for a namespace that denies traffic by default. The job's pod may reach hotfire's pods, and those may download.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hotfire
spec:
  podSelector:
    matchExpressions:
      - {key: hotfire.owner, operator: Exists}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {hotfire.runner: "true"}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 443, protocol: TCP}
