#!/bin/bash
# One node, in an unprivileged container. All that it changes lies in that container's own namespaces.
set -eu
until [ -e /cluster/addresses ]; do sleep 0.1; done
. /cluster/addresses

mount --make-rshared /
findmnt --raw --noheadings --output TARGET --submounts /sys/fs/cgroup | xargs -n1 mount -o remount,bind,rw
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
ln -sf /dev/null /dev/kmsg
# The kubelet wants these values. It is shown plain files, and the machine keeps its own.
for setting in kernel/panic_on_oops=1 kernel/panic=10 vm/overcommit_memory=1; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

address=$(hostname -i)
while read -r pods node; do
  if [ "$node" = "$address" ]; then own_pods=$pods; else ip route replace "$pods" via "$node"; fi
done </cluster/routes

mkdir -p /etc/cni/net.d /etc/containerd
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$own_pods", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
END
cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# With no cgroups for pods, the code for resizing one now and then crashes the kubelet.
featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}
authentication: {x509: {clientCAFile: /cluster/ca.pem}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
volumeStatsAggPeriod: 5s
makeIPTablesUtilChains: false
resolvConf: ""
END

containerd --log-level warn &
until ctr version >/dev/null 2>&1; do sleep 0.2; done
ctr --namespace k8s.io images import /cluster/images.tar
kubelet --config /run/kubelet.yaml --kubeconfig /cluster/admin --node-ip "$address" &
wait -n
