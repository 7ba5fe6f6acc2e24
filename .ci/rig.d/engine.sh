# What every engine has: a folder in $DIR, and a network and mount namespace of its own. So the machine's
# engine, firewall rules and kernel settings stay as they are.

confine() { # engine
  start "$1/namespace" unshare --net --mount "$PARTS/namespace" 3</proc/self/ns/net
  await "$1's namespace" test -e "/proc/$(pid_of "$1/namespace")/root/run/outside.net"
  await "$1's loopback" nsenter -t "$(pid_of "$1/namespace")" --net curl -sf --noproxy '*' "http://$REGISTRY/v2/"
}

start_confined() { # engine name command...
  start "$1/$2" nsenter -t "$(pid_of "$1/namespace")" --net --mount "${@:3}"
}

await_engine() { # engine
  mkdir -p "$DOCKER_CONFIG/cli-plugins"
  ln -sf "$TOOLS/bin/docker-compose" "$DOCKER/usr/libexec/docker/cli-plugins/docker-buildx" "$DOCKER_CONFIG/cli-plugins/"
  await "$1" docker version
}

stop_engine() { # engine
  local docker=(docker -H "unix://$DIR/$1/docker.sock")
  "${docker[@]}" ps -aq 2>/dev/null | xargs -r "${docker[@]}" rm -f >/dev/null || true
  stop "$1"/{engine,containerd}
  stop_leftovers "$1"
  stop "$1/namespace"
  remove_cgroup "rig-$1"
  rm -rf "${DIR:?}/$1"
}

# Ends what the engine started and left in its network namespace, as Podman does a cancelled build's step.
stop_leftovers() { # engine
  local holder process
  is_running "$1/namespace" && holder=/proc/$(pid_of "$1/namespace") && [ -e "$holder/root/run/outside.net" ] || return 0
  for process in /proc/[0-9]*; do
    if [ "$process" != "$holder" ] && [ "$process/ns/net" -ef "$holder/ns/net" ]; then
      kill -9 "${process#/proc/}" 2>/dev/null || true
    fi
  done
}
