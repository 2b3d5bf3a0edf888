#!/bin/bash
# The control plane, in a container of its own so that either node can be killed. It ends if any part does.
set -eu
until [ -e /cluster/addresses ]; do sleep 0.1; done
. /cluster/addresses

# With no kube-proxy, the API server itself holds the address of its Service.
ip address add "$API_SERVICE" dev eth0
while read -r pods node; do ip route add "$pods" via "$node"; done </cluster/routes

etcd --data-dir /run/etcd --unsafe-no-fsync --log-level error &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$CONTROL" --secure-port 443 \
  --service-cluster-ip-range "$SERVICES" --tls-cert-file /cluster/api.pem --tls-private-key-file /cluster/api.pem \
  --token-auth-file /cluster/tokens --authorization-mode RBAC --service-account-issuer https://cluster.invalid \
  --service-account-key-file /cluster/accounts.key --service-account-signing-key-file /cluster/accounts.key \
  --kubelet-client-certificate /cluster/api.pem --kubelet-client-key /cluster/api.pem \
  --kubelet-preferred-address-types InternalIP &
until kubectl --kubeconfig /cluster/admin get --raw /readyz >/dev/null 2>&1; do sleep 1; done

kube-scheduler --kubeconfig /cluster/admin --leader-elect=false --secure-port 0 &
kube-controller-manager --kubeconfig /cluster/admin --leader-elect=false --secure-port 0 \
  --controllers namespace,nodelifecycle,podgc,resourcequota,serviceaccount,taint-eviction-controller &
wait -n
