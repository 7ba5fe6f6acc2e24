# A one-node Kubernetes cluster that is light enough to leave running. Its pods sit on a private bridge,
# and there is no kube-proxy or DNS: reach them by port-forward, not through a Service.

CRI=$DIR/containerd.sock

start_cluster() {
  # Debian 12's containerd closes a container's output before it has read it all, and so cuts short about
  # one busy Job's log in ten (containerd pull request 8643). Debian 13's does not, and runs on 12.
  unpack trixie "$TOOLS/node-runtime" containerd
  start_control_plane
  PATH=$TOOLS/node-runtime/usr/bin:$PATH start_node
}

start_control_plane() {
  if [ ! -f "$KUBECONFIG" ]; then
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=rig-ca \
      -keyout "$DIR/ca.key" -out "$DIR/ca.crt" 2>/dev/null
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=localhost -CA "$DIR/ca.crt" -CAkey "$DIR/ca.key" \
      -addext 'subjectAltName=DNS:localhost,IP:127.0.0.1' -addext 'basicConstraints=CA:FALSE' \
      -keyout "$DIR/server.key" -out "$DIR/server.crt" 2>/dev/null
    local token; token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$DIR/tokens.csv"
    {
      kubectl config set-cluster rig --server https://127.0.0.1:6443 --certificate-authority "$DIR/ca.crt" --embed-certs
      kubectl config set-credentials admin --token "$token"
      kubectl config set-context rig --cluster rig --user admin
      kubectl config use-context rig
    } >/dev/null
  fi
  start etcd etcd --data-dir "$DIR/etcd" --listen-client-urls http://127.0.0.1:2479 \
    --advertise-client-urls http://127.0.0.1:2479 --listen-peer-urls http://127.0.0.1:2480
  start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2479 --bind-address 127.0.0.1 \
    --advertise-address 10.88.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.89.0.0/16 \
    --tls-cert-file "$DIR/server.crt" --tls-private-key-file "$DIR/server.key" --cert-dir "$DIR" \
    --token-auth-file "$DIR/tokens.csv" --authorization-mode RBAC --service-account-issuer https://localhost \
    --service-account-key-file "$DIR/server.key" --service-account-signing-key-file "$DIR/server.key" \
    --kubelet-preferred-address-types Hostname \
    --kubelet-client-certificate "$DIR/server.crt" --kubelet-client-key "$DIR/server.key"
  await kube-apiserver kubectl get --raw /readyz
  start controller-manager kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
    --service-account-private-key-file "$DIR/server.key" --root-ca-file "$DIR/ca.crt"
  start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false
}

start_node() {
  mkdir -p "$DIR/cni"
  cat >"$DIR/cni/rig.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "rig", "plugins": [{"type": "bridge", "bridge": "rig0", "isGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "dataDir": "$DIR/ipam"}}]}
JSON
  cat >"$DIR/containerd.toml" <<TOML
version = 2
root = "$DIR/containerd"
state = "$DIR/containerd-state"
[grpc]
address = "$CRI"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$REGISTRY/pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
netns_mounts_under_state_dir = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$DIR/cni"
TOML
  start containerd containerd --config "$DIR/containerd.toml"
  await containerd ctr -a "$CRI" version
  cat >"$DIR/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
containerRuntimeEndpoint: unix://$CRI
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $DIR/ca.crt}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
clusterDNS: [10.88.0.1]
maxPods: 200
registryPullQPS: 0
podLogsDir: $DIR/pod-logs
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
featureGates: {KubeletInUserNamespace: true}
YAML
  start kubelet kubelet --config "$DIR/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
    --root-dir "$DIR/kubelet" --cert-dir "$DIR/kubelet-pki" --hostname-override localhost
  await node kubectl wait --for=condition=Ready node/localhost --timeout=1s
  await service-account kubectl get serviceaccount default
  kubectl -n kube-public create configmap local-registry-hosting \
    --from-literal "localRegistryHosting.v1=host: $REGISTRY" --dry-run=client -o yaml | kubectl apply -f - >/dev/null
}

stop_cluster() {
  stop kubelet
  if is_running containerd; then
    local ctr=(ctr -a "$CRI" -n k8s.io)
    for task in $("${ctr[@]}" tasks ls -q); do "${ctr[@]}" tasks rm -f "$task" 2>/dev/null || true; done
    for container in $("${ctr[@]}" containers ls -q); do "${ctr[@]}" containers rm "$container" 2>/dev/null || true; done
  fi
  stop containerd scheduler controller-manager apiserver etcd
  awk -v dir="$DIR/" 'index($2, dir) == 1 {print $2}' /proc/mounts | sort -r | xargs -r umount -l
  remove_cgroup k8s.io
  ip link del rig0 2>/dev/null || true
}
