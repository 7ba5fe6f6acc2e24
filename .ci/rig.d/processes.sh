# The rig's servers. Each has a pid file and a log under $DIR, by its name.

pid_of() { cat "$DIR/$1.pid" 2>/dev/null; }

# A process that only has the pid of one that ended does not write to its log.
is_running() { [ "/proc/$(pid_of "$1")/fd/2" -ef "$DIR/$1.log" ]; }

start() { # name command...
  local name=$1; shift
  is_running "$name" && return
  mkdir -p "$(dirname "$DIR/$name")"
  setsid "$@" >"$DIR/$name.log" 2>&1 </dev/null &
  echo $! >"$DIR/$name.pid"
}

await() { # what command...
  local what=$1 deadline=$((SECONDS + 300)); shift
  while ((SECONDS < deadline)); do "$@" >/dev/null 2>&1 && return; sleep 0.25; done
  "$@" >&2 && return
  echo "rig: $what did not come up; logs are in $DIR" >&2
  exit 1
}

stop() { # name...
  local name
  for name; do
    is_running "$name" && kill "$(pid_of "$name")" || continue
    for _ in $(seq 50); do is_running "$name" || continue 2; sleep 0.2; done
    kill -9 "$(pid_of "$name")" 2>/dev/null || true
  done
}

# The kernel removes only a group that has no process left.
remove_cgroup() { find /sys/fs/cgroup/{,*/}$1 -depth -type d -delete 2>/dev/null || true; }
