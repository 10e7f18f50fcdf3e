"""A bridge, and a network namespace on it for each pod.

Kubernetes refuses loopback addresses as endpoints, so pods need addresses of their own.
"""

import ipaddress
import os
from dataclasses import dataclass

from pyroute2 import IPRoute

from shorttail.sandbox import linux

SUBNET = ipaddress.ip_network("10.250.0.0/16")
SERVICE_SUBNET = ipaddress.ip_network("10.96.0.0/15")
HOSTS = (str(SUBNET[1]), str(SUBNET[2]))
HOST = HOSTS[0]
_LOCAL_TABLE, _HOST_SCOPE = 255, 254
_THIS_THREADS_NETWORK = "/proc/thread-self/ns/net"


@dataclass(frozen=True)
class PodNetwork:
    address: str
    descriptor: int
    """Holds the namespace open. Closing it takes the pod off the bridge."""


class Network:
    def __init__(self) -> None:
        self._host = os.open(_THIS_THREADS_NETWORK, os.O_RDONLY)
        self._numbers = iter(range(1 + len(HOSTS), SUBNET.num_addresses - 1))
        with IPRoute() as ip:
            # Without an address of its own, a bridge borrows a pod's and changes as pods leave.
            ip.link("add", ifname="pods", kind="bridge", address="02:00:00:00:00:01")
            self._bridge = _bring_up(ip, "pods", *HOSTS)
            # Every Service address is this host's own, so a forwarder can listen on any of them.
            ip.route(
                "add",
                dst=str(SERVICE_SUBNET),
                type="local",
                oif=ip.link_lookup(ifname="lo")[0],
                table=_LOCAL_TABLE,
                scope=_HOST_SCOPE,
            )

    def attach(self) -> PodNetwork:
        number = next(self._numbers)
        address, outer_end = str(SUBNET[number]), f"pod{number}"
        linux.unshare(linux.NEW_NETWORK)
        try:
            descriptor = os.open(_THIS_THREADS_NETWORK, os.O_RDONLY)
            with IPRoute() as ip:
                peer = {"ifname": outer_end, "net_ns_fd": self._host}
                ip.link("add", ifname="eth0", kind="veth", peer=peer)
                _bring_up(ip, "eth0", address)
                ip.route("add", dst="default", gateway=HOST)
        finally:
            linux.join_network(self._host)
        with IPRoute() as ip:
            (index,) = ip.link_lookup(ifname=outer_end)
            ip.link("set", index=index, master=self._bridge, state="up")
        return PodNetwork(address, descriptor)


def _bring_up(ip: IPRoute, interface: str, *addresses: str) -> int:
    index: int = ip.link_lookup(ifname=interface)[0]
    for address in addresses:
        ip.addr("add", index=index, address=address, prefixlen=SUBNET.prefixlen)
    ip.link("set", index=index, state="up")
    ip.link("set", index=ip.link_lookup(ifname="lo")[0], state="up")
    return index
