# Assembles a node image for kind from packages, since none can be pulled. It has `ctr`, but no `crictl`.

NODE_IMAGE=rig-node:1

provide_node_image() {
  docker image inspect "$NODE_IMAGE" >/dev/null 2>&1 && return
  local archive=$TOOLS/kind/node.tar root=$TOOLS/kind/node
  if [ ! -f "$archive" ]; then
    rm -rf "$root"
    install_node_system "$root"
    install_node_services "$root"
    pack_control_plane "$root"
    pack_images "$root" "$archive" <<JSON
$NODE_IMAGE "Entrypoint": ["/usr/local/bin/entry"], "StopSignal": "SIGRTMIN+3"
JSON
  fi
  docker load -q -i "$archive" >/dev/null
}

kubernetes_version() { kubeadm version -o short | cut -d- -f1; }

install_node_system() { # root
  local installer=$TOOLS/kind/debootstrap
  unpack bookworm "$installer" debootstrap
  DEBOOTSTRAP_DIR=$installer/usr/share/debootstrap unshare --mount "$installer/usr/sbin/debootstrap" --variant=minbase \
    --include=systemd,conntrack,iptables,iproute2,ethtool,kmod,procps,runc,ca-certificates,curl,dbus \
    trixie "$1" "$(debian_mirror)" >/dev/null
  rm -rf "$1"/var/cache/apt/archives/*.deb "$1"/var/lib/apt/lists/* "$1"/usr/share/{doc,locale,man}
  mkdir -p "$1"/{opt/cni/bin,etc/kubernetes/manifests}
  cp "$DOCKER"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$1/usr/local/bin/"
  cp -L "$TOOLS"/bin/{kubeadm,kubelet,kubectl} "$1/usr/bin/"
  cp /usr/lib/cni/{ptp,host-local,loopback} "$1/opt/cni/bin/"
  cp -r "$PARTS/kind-node/." "$1/"
  printf %s "$(kubernetes_version)" >"$1/kind/version"
}

# The node shares this machine's kernel, so it runs its own three units and none that tunes a kernel.
install_node_services() { # root
  rm -f "$1"/usr/lib/systemd/system/{multi-user,local-fs,basic}.target.wants/*
  rm -f "$1"/usr/lib/systemd/system/sysinit.target.wants/systemd-tmpfiles-setup.service
  find "$1/etc/systemd/system" -path '*.wants/*' -type l -delete
  chroot "$1" env SYSTEMD_LOG_LEVEL=err systemctl -q enable containerd load-images kubelet
  chroot "$1" env SYSTEMD_LOG_LEVEL=err systemctl -q mask systemd-{binfmt,sysctl,modules-load,random-seed,pstore} \
    proc-sys-fs-binfmt_misc.automount getty.target
}

# One image with every program, under each name that kubeadm asks for.
pack_control_plane() { # node's root
  local root=$TOOLS/kind/control-plane name
  unpack trixie "$TOOLS/kind/etcd" etcd-server
  [ -x "$TOOLS/kind/coredns/bin/coredns" ] || conda_forge "$TOOLS/kind/coredns" coredns
  rm -rf "$root" && mkdir -p "$root"/{usr/{local/bin,lib,sbin,bin},tmp,run,etc}
  (cd "$1" && cp -a --parents lib lib64 bin sbin usr/lib64 usr/lib/x86_64-linux-gnu usr/sbin/{xtables-nft-multi,conntrack} "$root")
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$root/usr/sbin/$name"; done
  cp /bin/busybox "$root/usr/bin/" && ln -s busybox "$root/usr/bin/sh" && ln -s busybox "$root/usr/bin/sleep"
  cp -L "$TOOLS"/bin/kube-{apiserver,controller-manager,scheduler,proxy} "$TOOLS/kind/coredns/bin/coredns" "$root/usr/local/bin/"
  cp "$TOOLS/kind/etcd/usr/bin/etcd" "$root/usr/bin/"
  install /dev/stdin "$root/usr/local/bin/etcd" <<'SH'
#!/bin/sh
# Drops the flags that are newer than this etcd.
for flag; do shift; case $flag in --feature-gates* | --watch-progress*) ;; *) set -- "$@" "$flag" ;; esac; done
exec /usr/bin/etcd "$@"
SH
  for name in $(kubeadm config images list --kubernetes-version "$(kubernetes_version)"); do
    case $name in
      *pause*) echo "$REGISTRY/pause:node"' "Entrypoint": ["sh", "-c", "trap exit TERM INT; sleep inf & wait"]' ;;
      *coredns*) echo "$name"' "Entrypoint": ["coredns"]' ;;
      *) echo "$name"' "Entrypoint": []' ;;
    esac
  done | pack_images "$root" "$1/kind/images.tar"
}

# Turns a folder into an archive for `docker load`, with an image for each line: a name, and keys of its config.
# `docker import` would spend a minute on compressing it.
pack_images() { # root archive
  local work=$1.packed name keys layer images=()
  rm -rf "$work" && mkdir "$work"
  layer=$(tar -C "$1" -c . | tee "$work/layer" | openssl sha256 -r | cut -c-64)
  while read -r name keys; do
    cat >"$work/config${#images[@]}" <<JSON
{"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
  "config": {"Env": ["container=docker", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"], $keys}}
JSON
    images+=("{\"Config\": \"config${#images[@]}\", \"Layers\": [\"layer\"], \"RepoTags\": [\"$name\"]}")
  done
  (IFS=,; echo "[${images[*]}]") >"$work/manifest.json"
  tar -C "$work" -cf "$2.partial" . && mv "$2.partial" "$2"
  rm -rf "$1" "$work"
}
