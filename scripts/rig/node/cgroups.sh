# shellcheck shell=bash
# The node's own cgroups, which the kubelet takes for the root. DIR/cgroups lists them.
: "${dir:?}"

# Enters a new child of the caller's cgroup in every hierarchy, so the caller's limits still hold.
enter_cgroups() {
  local controllers path group file
  while IFS=: read -r _ controllers path; do
    group=/sys/fs/cgroup/${controllers#name=}${path%/}/node-rig-$$
    [[ $controllers && -d ${group%/*} ]] || continue
    mkdir "$group"
    echo "${controllers#name=} $group" >>"$dir/cgroups"
    if [[ $controllers == cpuset ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "${group%/*}/$file" >"$group/$file"; done
    fi
    echo "$BASHPID" >"$group/cgroup.procs"
  done <<<"$(</proc/self/cgroup)"
}

remove_cgroups() {
  local group
  [[ -e $dir/cgroups ]] || return 0
  while read -r _ group; do
    [[ ! -d $group ]] || await "$group's removal" find "$group" -depth -type d -delete
  done <"$dir/cgroups"
  rm -f "$dir/cgroups"
}
