# Programs, from Debian and conda-forge. What could disturb the machine's own engine is only unpacked, in $TOOLS.

DOCKER=$TOOLS/docker

install_tools() {
  local debs=(runc containernetworking-plugins docker-registry busybox-static
    curl iproute2 iptables openssl python3)
  if ! dpkg -s "${debs[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${debs[@]}" >/dev/null
  fi
  [ -x "$TOOLS/bin/tilt" ] || conda_forge "$TOOLS" kubernetes-server=1.34 kubernetes-node=1.34 \
    kubernetes-client=1.34 etcd docker-compose kustomize kubernetes-helm=3 tilt=0.36.3 watchexec
  # conda-forge's buildx reports no version, so Compose refuses it.
  unpack forky "$DOCKER" docker.io docker-cli docker-buildx containerd tini-static kind
}

conda_forge() { # folder package...
  micromamba create -q -y --override-channels -c conda-forge -p "$@"
}

debian_mirror() {
  local list=(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm')
  "${list[@]}" | sed -n 1p
}

# Takes packages from any Debian suite, and touches none of the machine's apt state.
unpack() { # suite folder package...
  local suite=$1 folder=$2 work=$2.partial; shift 2
  [ -d "$folder" ] && return
  rm -rf "$work" && mkdir -p "$work/lists/partial"
  echo "deb $(debian_mirror) $suite main" >"$work/sources.list"
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work"
    -o APT::Sandbox::User=root -o Acquire::Retries=3)
  (cd "$work"; "${apt[@]}" update; "${apt[@]}" download "$@"; for deb in *.deb; do dpkg -x "$deb" files; done)
  mv "$work/files" "$folder"
  rm -rf "$work"
}
