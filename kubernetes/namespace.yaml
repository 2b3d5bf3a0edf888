# For tenants alone. Whoever may create pods here can read every Secret here, so keep nothing else in it.
apiVersion: v1
kind: Namespace
metadata:
  name: landlord
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/enforce-version: latest
