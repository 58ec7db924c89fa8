"""Runs a command beside two network namespaces, host-a and host-b, which a veth pair joins.

    python tests/network.py --loss 1 --resets 0.5 -- pytest --hosts aaab --netns host- tests

It needs iproute2, and either root or unprivileged user namespaces. Nothing outlasts it.
"""

import argparse
import os
import subprocess
import sys

HOSTS = {"host-a": "10.7.0.1", "host-b": "10.7.0.2"}
INSIDE = "NETWORK_PY_INSIDE"


def run(command):
    subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def lose(percent):
    """Drop a share of the packets at random. Not every kernel has netem, so a filter does it."""
    # Load a random word. If it is below the limit, drop the packet.
    program = f"4,32 0 0 4294963256,53 1 0 {int((2**32 - 1) * percent / 100)},6 0 0 2,6 0 0 0"
    for host in HOSTS:
        command = f"tc -n {host} filter replace dev eth0 ingress pref 1 handle 1 bpf da bytecode"
        subprocess.run([*command.split(), program], check=True)


def reset():
    """Break the data connections, and return how many there were.

    A broken meeting fails start-up. Its sockets on host-a, like the store's, are IPv6 ones.
    """
    command = (
        f"ip netns exec host-a ss -4HK -t state established dst {HOSTS['host-b']} sport != 29500"
    )
    return len(subprocess.run(command.split(), check=True, capture_output=True).stdout.splitlines())


def build():
    run("mount -t tmpfs none /run")
    for host in HOSTS:
        run(f"ip netns add {host}")
    run("ip link add name eth0 netns host-a type veth peer name eth0 netns host-b")
    for host, address in HOSTS.items():
        run(f"ip -n {host} address add {address}/24 dev eth0")
        run(f"ip -n {host} link set dev eth0 up")
        run(f"ip -n {host} link set dev lo up")
        run(f"tc -n {host} qdisc add dev eth0 ingress")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--loss", type=float, default=0, help="percent of packets to drop")
    parser.add_argument("--resets", type=float, help="seconds between resets of all connections")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    if INSIDE not in os.environ:
        os.environ[INSIDE] = "1"
        os.execvp("unshare", ["unshare", "-rmn", sys.executable, *sys.argv])
    build()
    if options.loss:
        lose(options.loss)
    broken = 0
    with subprocess.Popen(options.command) as command:
        while command.poll() is None:
            try:
                command.wait(options.resets)
            except subprocess.TimeoutExpired:
                broken += reset()
    print(f"{broken} connections were reset")
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
