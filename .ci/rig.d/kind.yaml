# The patches keep the node from setting what belongs to the whole machine: sysctls, cgroups and OOM scores.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {disableDefaultCNI: true}
kubeadmConfigPatches:
- |
  kind: KubeletConfiguration
  featureGates: {KubeletInUserNamespace: true}
  cgroupDriver: cgroupfs
  cgroupsPerQOS: false
  cgroupRoot: ""
  enforceNodeAllocatable: [none]
  resolvConf: /etc/pods-resolv.conf
  oomScoreAdj: 0
- |
  kind: KubeProxyConfiguration
  oomScoreAdj: 0
  conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
# With one node there is no leader to elect, and a busy machine would lose the lease.
- |
  kind: ClusterConfiguration
  controllerManager: {extraArgs: {leader-elect: "false"}}
  scheduler: {extraArgs: {leader-elect: "false"}}
