#!/bin/sh
# `make slurm-test`: start a one-node Slurm on loopback, and send it a run that outlasts its time limit.
# Needs root, a host name that resolves to loopback, and Debian's slurmctld, slurmd, slurm-client and munge.
set -eu
python=$(realpath -s "$1")
host=$(hostname -s)
getent ahostsv4 "$host" | grep -q '^127\.' || { echo "$host does not resolve to loopback" >&2; exit 1; }
cd "$(mktemp -d)"
chmod 755 .
export SLURM_CONF="$PWD/slurm.conf"
cat > slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$PWD/munge.socket,cred_expire=10
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
SchedulerParameters=sched_interval=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc --all) RealMemory=4000
PartitionName=test Nodes=ALL Default=YES
CONF
mungekey --create --keyfile="$PWD/munge.key"
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" --pid-file=munge.pid \
    --seed-file=munge.seed 2> munge.log &
daemons=$!
trap 'kill -KILL $daemons' EXIT
sleep 1
slurmctld -D 2> slurmctld.log &
daemons="$daemons $!"
slurmd -D 2> slurmd.log &
daemons="$daemons $!"
sleep 3

"$python" -m gravibert.train --multirun hydra/launcher=slurm hydra.launcher.gres=null hydra.launcher.mem_gb=2 \
    hydra.launcher.cpus_per_task=1 hydra.launcher.timeout_min=2 hydra.launcher.signal_delay_s=10 \
    protocol.count=60 protocol.mass_min=30 optim.batch_size=8 budget_minutes=2 logger=offline
while [ -n "$(squeue --noheader)" ]; do sleep 1; done
grep -rhE 'Requeued job|Resuming at' runs/.sweeps
grep -rq 'Resuming at' runs/.sweeps
ls runs/*/metrics.json
