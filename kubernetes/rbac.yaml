# Whom the daemon acts as. No tenant's pod runs as this account or holds any token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: landlordd
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: landlordd
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # A WebSocket opens with a GET, for which newer API servers ask `create` as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To see that the network is meant to be shut.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: landlordd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: landlordd
subjects:
  - kind: ServiceAccount
    name: landlordd
