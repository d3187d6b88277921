#!/usr/bin/env bash
# Start a real one-node SLURM, run test_slurm.py (or the command given) on it, and stop it.
#
#   apt-get install slurm-wlm munge iproute2
#   uv run bash tests/simstudy/execute/slurm.sh        # as root
#
# Everything runs in new namespaces: the network has only loopback, and when this script ends the
# kernel ends every daemon and job. Nothing outside a temporary folder is changed.
set -euo pipefail

if [[ -z ${SIMSTUDY_TEST_SLURM:-} ]]; then
    export SIMSTUDY_TEST_SLURM=$(mktemp -d)
    trap 'rm -rf "$SIMSTUDY_TEST_SLURM"' EXIT
    unshare --net --uts --pid --fork --mount-proc --kill-child bash "$0" "$@"
    exit
fi

state=$SIMSTUDY_TEST_SLURM
hostname localhost
ip link set lo up
# SLURM resolves names with AI_ADDRCONFIG, which needs an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

chmod 755 "$state"
mkdir "$state/controller" "$state/node"
mungekey --create --keyfile "$state/munge.key"
munged --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --log-file "$state/munge.log" --seed-file "$state/munge.seed"

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
slurmctld
slurmd

for _ in {1..60}; do
    [[ $(sinfo --noheader --format %t) == idle ]] && break
    sleep 0.5
done
if [[ $(sinfo --noheader --format %t) != idle ]]; then
    echo "SLURM did not start:" >&2
    tail -n 20 "$state"/*.log >&2
    exit 1
fi
sinfo --version
(($#)) || set -- python -m pytest -m slow "$(dirname "$0")/test_slurm.py"
"$@"
