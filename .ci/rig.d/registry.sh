# The image registry, and the two images that everything else builds on.

start_registry() {
  mkdir -p "$DIR"
  cat >"$DIR/registry.yml" <<YAML
version: 0.1
log: {level: warn, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: $DIR/registry}, delete: {enabled: true}}
http: {addr: "127.0.0.1:5001"}
YAML
  start registry docker-registry serve "$DIR/registry.yml"
  await registry ask_registry ''
}

ask_registry() { curl -sf --noproxy '*' -o /dev/null "http://$REGISTRY/v2/$1"; }

# The first engine makes them, and the others pull, so that all have the same.
provide_base_images() {
  if ! ask_registry pause/tags/list; then
    local root=$DIR/base
    mkdir -p "$root"/{bin,tmp,etc} && chmod 1777 "$root/tmp" && cp /bin/busybox "$root/bin/"
    for applet in $(/bin/busybox --list); do [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"; done
    echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
    publish_image base 'CMD ["sh"]'
    publish_image pause 'ENTRYPOINT ["/bin/sh","-c","trap exit TERM INT; sleep inf & wait"]'
  fi
  docker pull -q "$REGISTRY/base" >/dev/null
}

publish_image() { # name instruction
  tar -C "$DIR/base" -c . | docker import -c 'ENV PATH=/bin' -c "$2" - "$REGISTRY/$1" >/dev/null
  docker push -q "$REGISTRY/$1" >/dev/null
}
