# A kind cluster in the default engine. It announces no registry, so kilter loads images into it.
# Its node can pull from the rig's all the same, and its pods reach that at the node's gateway.

NODE=rig-control-plane

start_kind() {
  if [ "$(kubectl config current-context 2>/dev/null)" != rig ] || ! docker exec "$NODE" true 2>/dev/null; then
    stop_kind
    provide_node_image
    mkdir -p "$DIR/kind"
    kind create cluster --quiet --name rig --image "$NODE_IMAGE" --config "$PARTS/kind.yaml"
    # conda-forge's CoreDNS is older than the `disable` lines that kubeadm writes. Until then it does not start.
    kubectl -n kube-system get configmap coredns -o yaml | sed '/^ *disable /d' | kubectl replace -f - >/dev/null
    kubectl -n kube-system scale deployment coredns --replicas 1 >/dev/null
    kubectl -n kube-system delete pods -l k8s-app=kube-dns --wait=false >/dev/null
    connect_kind_to_registry
    # Tests run only in a context of this name. kilter knows kind by the cluster's.
    kubectl config rename-context kind-rig rig >/dev/null
  fi
  await "kind's DNS" kubectl -n kube-system wait --for=condition=Available deployment/coredns --timeout=10s
  await "kind's service account" kubectl get serviceaccount default
}

connect_kind_to_registry() {
  local address gateway host
  read -r address gateway < <(docker inspect -f '{{with .NetworkSettings.Networks.kind}}{{.IPAddress}} {{.Gateway}}{{end}}' "$NODE")
  nsenter -t "$(pid_of docker/namespace)" --net ip route replace 10.244.0.0/24 via "$address"
  for host in "$REGISTRY" "$gateway:5001"; do
    echo "[host.\"http://$gateway:5001\"]" |
      docker exec -i "$NODE" install -D /dev/stdin "/etc/containerd/certs.d/$host/hosts.toml"
  done
}

stop_kind() {
  docker rm -fv "$NODE" >/dev/null 2>&1 || true
  # kind mounts this folder, so Docker makes an empty one on a machine that has none.
  [ ! -d "$DIR/kind" ] || rmdir /lib/modules 2>/dev/null || true
  rm -rf "$DIR/kind"
}
