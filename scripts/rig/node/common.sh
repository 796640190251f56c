# shellcheck shell=bash
# What node-rig's scripts share. Each sets `dir`, the node's folder, before it sources this.
: "${dir:?}"

net=${NODE_RIG_NET:-10.36.0}
# shellcheck disable=SC2034 # The scripts that source this read them.
{
  address=$net.250
  # There is no kube-proxy, so the API server itself listens on the "kubernetes" Service's address.
  service=10.96.0.1
  cni=${NODE_RIG_CNI:-/usr/lib/cni}
}

die() {
  echo "node-rig: $*" >&2
  exit 1
}

# await WHAT PROBE...: repeats PROBE until it passes or time runs out.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until ("$@") >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what; see $dir/*.log"
    sleep 0.3
  done
}
