"""Where one cluster of the sandbox lives: its addresses, its files and its programs' names."""

from dataclasses import dataclass
from pathlib import Path

from shorttail.sandbox.network import HOSTS, SERVICE_SUBNET

API_PORT = 6443
NAMES = ("sandbox", "peer")


@dataclass(frozen=True)
class Site:
    number: int
    state: Path

    @property
    def name(self) -> str:
        return NAMES[self.number]

    @property
    def host(self) -> str:
        """The address of its API server, gateway, DNS and nodes."""
        return HOSTS[self.number]

    @property
    def loopback(self) -> str:
        return f"127.0.0.{self.number + 1}"

    @property
    def service_range(self) -> str:
        return str(list(SERVICE_SUBNET.subnets())[self.number])

    @property
    def kubeconfig(self) -> Path:
        return self.state / "kubeconfig"

    @property
    def certificate(self) -> Path:
        return self.state / "certificates" / "apiserver.crt"

    @property
    def certificate_key(self) -> Path:
        return self.certificate.with_suffix(".key")

    def label(self, program: str) -> str:
        return f"{self.name}-{program}" if self.number else program
