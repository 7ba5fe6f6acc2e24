# Rootful Podman, as `podman system service`. It publishes no ports here, and has no timer for health checks.

start_podman() {
  local home=$DIR/podman programs=$TOOLS/podman
  [ -x "$programs/bin/podman" ] || conda_forge "$programs" podman=5
  confine podman
  mkdir -p "$home"/{etc/containers,etc-work,var-lib}
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$home/etc/containers/policy.json"
  # Docker needs no telling that a registry on loopback speaks plain HTTP.
  printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' localhost 127.0.0.1 >"$home/etc/containers/registries.conf"
  cat >"$home/etc/containers/storage.conf" <<TOML
[storage]
driver = "overlay"
graphroot = "$home/data"
runroot = "/run/containers/storage"
TOML
  cat >"$home/etc/containers/containers.conf" <<TOML
[containers]
# Podman's own defaults are higher, which takes CAP_SYS_RESOURCE.
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$(ulimit -Hu | sed s/unlimited/-1/)"]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
network_config_dir = "$home/networks"
firewall_driver = "none"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
conmon_path = ["$programs/bin/conmon"]
helper_binaries_dir = ["$programs/lib/podman"]
TOML
  # It has fixed paths in /etc, /var/lib and /dev/shm, so it gets its own of each.
  start_confined podman engine env -i PATH="$programs/bin:/usr/sbin:/usr/bin" PODMAN_IGNORE_CGROUPSV1_WARNING=1 \
    CONTAINERS_CONF=/etc/containers/containers.conf CONTAINERS_STORAGE_CONF=/etc/containers/storage.conf \
    CONTAINERS_REGISTRIES_CONF=/etc/containers/registries.conf unshare --mount sh -ec "
      mount -t tmpfs tmpfs /dev/shm
      mount --bind $home/var-lib /var/lib
      mount -t overlay overlay -o lowerdir=/etc,upperdir=$home/etc,workdir=$home/etc-work /etc
      exec podman system service --time 0 $DOCKER_HOST"
  await_engine podman
}

stop_podman() {
  [ -d "$DIR/podman" ] || return 0
  stop_engine podman
  remove_cgroup libpod_parent
  remove_cgroup 'buildah-buildah*'
}
