# Docker 28, with a containerd of its own.

start_docker() { # engine daemon.json
  local home=$DIR/$1 programs=$DOCKER/usr/sbin:$DOCKER/usr/bin:/usr/sbin:/usr/bin
  confine "$1"
  echo "$2" >"$home/daemon.json"
  cat >"$home/containerd.toml" <<TOML
version = 3
root = "$home/containerd"
state = "$home/containerd-state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images",
  "io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
[grpc]
address = "$home/containerd.sock"
TOML
  start_confined "$1" containerd env PATH="$programs" containerd --config "$home/containerd.toml"
  await "$1's containerd" ctr -a "$home/containerd.sock" version
  # A copy, since the engine may outlive this checkout.
  install "$PARTS/loopback" "$home/proxy"
  # Like Docker 29, it refuses clients that speak an API older than 1.44.
  start_confined "$1" engine env PATH="$programs" DOCKER_MIN_API_VERSION=1.44 dockerd --host "$DOCKER_HOST" \
    --config-file "$home/daemon.json" --containerd "$home/containerd.sock" --data-root "$home/data" \
    --exec-root "$home/exec" --cgroup-parent "/rig-$1" --iptables=false --ip6tables=false \
    --userland-proxy-path "$home/proxy" --init-path "$DOCKER/usr/bin/tini-static"
  await_engine "$1"
}
