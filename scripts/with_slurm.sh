#!/usr/bin/env bash
# Run a command beside a private one-node Slurm, unpacked from Debian's packages. Needs root.
# The cluster lives in its own network and process namespaces, with loopback only, and ends with the command.
set -euo pipefail

if [ -z "${NMMR_SLURM_ROOT:-}" ]; then
    NMMR_SLURM_ROOT=$(mktemp -d)
    export NMMR_SLURM_ROOT
    trap 'rm -rf "$NMMR_SLURM_ROOT"' EXIT
    chmod 755 "$NMMR_SLURM_ROOT"
    mkdir -p "$NMMR_SLURM_ROOT/debs/partial"
    apt-get update -qq
    apt-get install -qq --download-only --no-install-recommends -o "Dir::Cache::archives=$NMMR_SLURM_ROOT/debs" \
        slurmctld slurmd slurm-client munge iproute2 >/dev/null
    find "$NMMR_SLURM_ROOT/debs" -name '*.deb' -exec dpkg-deb -x {} "$NMMR_SLURM_ROOT" \;
    unshare --net --pid --fork --mount-proc "$0" "$@"
    exit
fi

root=$NMMR_SLURM_ROOT
libraries=$root/usr/lib/$(uname -m)-linux-gnu
export PATH=$root/usr/bin:$root/usr/sbin:$root/bin:$root/sbin:$PATH
export LD_LIBRARY_PATH=$libraries:$libraries/slurm-wlm:$root/lib/$(uname -m)-linux-gnu
export SLURM_CONF=$root/slurm.conf
plugins=$libraries/slurm-wlm
[ -d "$plugins" ] || plugins=${plugins#"$root"}

ip link set lo up
ip address add 127.0.0.2/8 dev lo # the resolver ignores a machine whose only address is 127.0.0.1
mkdir -p "$root/state" "$root/spool"
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$root/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
PluginDir=$plugins
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation=$root/state
SlurmdSpoolDir=$root/spool
SlurmctldPidFile=$root/slurmctld.pid
SlurmdPidFile=$root/slurmd.pid
SlurmctldLogFile=$root/slurmctld.log
SlurmdLogFile=$root/slurmd.log
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=test Nodes=node Default=YES
CONF

mungekey --keyfile "$root/munge.key"
munged --force --key-file "$root/munge.key" --socket "$root/munge.socket" --pid-file "$root/munge.pid" \
    --log-file "$root/munge.log" --seed-file "$root/munge.seed"
slurmctld-wlm
slurmd-wlm -N node -d "$(command -v slurmstepd-wlm)"
for _ in $(seq 30); do
    if sinfo --noheader --format %T | grep -q '^idle$'; then
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start:" >&2
tail "$root"/slurm*.log >&2
exit 1
