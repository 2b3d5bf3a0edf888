# Tenants need no network, not even DNS: what a job may reach is relayed over the exec stream by the daemon.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
