# The far end of a `Shell`, in POSIX sh. It arrives on stdin, after a line that sets `k_mark`.
# Every name starts with `k_`, so that no variable of the container's is changed.

k_home=$PWD k_jobs= k_can=
k_nl='
'

# Copies the next $1 bytes of input. Where `dd` can, it is five times quicker than busybox's `head`,
# which also reads past them.
if dd iflag=fullblock,count_bytes count=0 </dev/null >/dev/null 2>&1; then
  k_take() { dd iflag=fullblock,count_bytes bs=65536 count="$1" 2>/dev/null; }
  k_can=exact
else
  k_take() { head -c "$1"; }
fi
if command -v gzip >/dev/null; then k_can="$k_can gzip"; fi

# Copies input that comes in pieces. A line before each gives its form, its size and whether more follow.
k_receive() {
  while read -r k_form k_size k_more; do
    if [ "$k_form" = gzip ]; then k_take "$k_size" | gzip -dc; else k_take "$k_size"; fi || return
    [ "$k_more" ] || return 0
  done
}

# Runs a command, unless an earlier one has failed.
k_then() { [ "$k_failed" ] || "$@" || k_failed=1; }

# The same in the background, until `k_join`.
k_fork() { [ "$k_failed" ] || { "$@" & k_jobs="$k_jobs $!"; }; }
k_join() {
  for k_job in $k_jobs; do wait "$k_job" || k_failed=1; done
  k_jobs=
}

k_unpack() { k_receive | tar -xmpf - -C /; }

# MODE PATH...: makes folders, in place of anything that does not lead to one.
k_folders() {
  k_mode=$1 && shift
  for k_path; do
    if [ -h "$k_path" ] || [ -f "$k_path" ]; then k_unlink "$k_path" || return; fi
  done
  mkdir -p "$@" || return
  chmod "$k_mode" "$@" 2>/dev/null || true
}

k_unlink() { [ -d "$1" ] || rm -f "$1"; }
k_drop_link() { [ ! -h "$1" ] || rm -f "$1"; }

# PATH...: deletes those that are files or links. A link goes at once, so that no later path follows it.
k_unlink_all() {
  for k_path; do
    shift && k_drop_link "$k_path" || return
    [ ! -f "$k_path" ] || set -- "$@" "$k_path"
  done
  [ $# = 0 ] || rm -f "$@"
}

# PATH...: removes those that are folders, and fails if one is not empty.
k_vacate() {
  for k_path; do
    [ -h "$k_path" ] || [ ! -d "$k_path" ] || rmdir "$k_path" || return
  done
}

# STAGE NAME...: renames files out of a staging folder into its parent, in place of anything.
k_put() (
  cd -P "$1" && shift || exit
  for k_name; do
    if [ -d "../$k_name" ] && [ ! -h "../$k_name" ]; then rm -rf "../$k_name" || exit; fi
  done
  exec mv -f -- "$@" ..
)

# Runs a step. If the input closes meanwhile, the step is ended with all that it started.
k_step() {
  { read -r k_key <&3; kill -TERM "-$$"; } >/dev/null 2>&1 &
  k_guard=$!
  (cd "$k_home" && exec "$@") </dev/null 3<&-
  k_status=$?
  { kill -KILL "$k_guard"; wait "$k_guard"; } 2>/dev/null
  return "$k_status"
}

# Sets k_count to the number of listening TCP sockets, which the kernel lists first.
k_listeners() {
  k_count=0
  for k_table in /proc/net/tcp /proc/net/tcp6; do
    [ -r "$k_table" ] || continue
    while read -r k_key k_key k_key k_state k_key; do
      case $k_state in 0A) k_count=$((k_count + 1)) ;; st) ;; *) break ;; esac
    done <"$k_table"
  done
}

# PID: sets k_name, k_parent and k_group, or fails if the process has ended.
k_process() {
  { read -r k_stat <"/proc/$1/stat"; } 2>/dev/null || return
  k_name=${k_stat#*\(} && k_name=${k_name%\)*}
  set -- ${k_stat##*\)}
  k_parent=$2 k_group=$3
  [ "$1" != Z ]
}

# Sets k_entr to the `entr` of the restart_process extension, k_child to the process that it runs,
# and k_others to the rest of that one's group. A pod may show the processes of other containers too.
k_family() {
  k_entr= k_child= k_others= k_all=
  for k_pid in /proc/[0-9]*; do
    k_pid=${k_pid#/proc/} && k_process "$k_pid" || continue
    k_all="$k_all $k_pid:$k_parent:$k_group"
    if [ -z "$k_entr" ] && [ "$k_name" = entr ] && [ "/proc/$k_pid/root" -ef / ]; then k_entr=$k_pid; fi
  done
  for k_pid in $k_all; do case $k_pid in *:"$k_entr":*) k_child=${k_pid%%:*} ;; esac; done
  for k_pid in $k_all; do case $k_pid in *:"$k_child") k_others="$k_others ${k_pid%%:*}" ;; esac; done
}

# Notes the processes that must end, and how many sockets their successors must listen on.
k_before_restart() {
  k_family && k_listeners
  k_old=$k_child k_old_others="$k_old_others $k_others"
  [ "$k_count" -le "${k_ports:-0}" ] || k_ports=$k_count
}

# [anyway]: 0 if the restart is over, 1 if no new process runs, or 2 if it lacks a port.
# With `anyway`, only the process that `entr` runs is awaited.
k_restarted() {
  [ "$1" ] && k_old_others=
  for k_pid in $k_old $k_old_others; do ! k_process "$k_pid" || return 1; done
  k_old= k_old_others= && k_listeners
  [ "$k_count" -lt "${k_ports:-0}" ] || { k_ports=0 && return; }
  [ "$1" ] || return 2
  k_family && [ "$k_entr" ] && [ -z "$k_child" ] && return 1
  k_ports=0 && return 2
}

# Says that one command of a request has succeeded, and the next begins.
k_next() { echo "${k_mark}0"; }

# A request is the mark, then a line of code, then any bytes that the code takes. Checking the mark
# ensures that bytes left over by a failure are never taken for code.
k_serve() {
  for k_tool in head mkdir mv rm tar; do
    command -v "$k_tool" >/dev/null || { echo "the image has no $k_tool"; exit; }
  done
  echo "$k_mark$k_can"
  while read -r k_key && [ "$k_key" = "$k_mark" ] && echo "$k_mark" && read -r k_code; do
    eval "$k_code"
    echo "$k_mark$?"
  done
  exit
}

k_serve 2>&1 3<&0
