"""Takes its configuration as JSON, and the directory of its Secrets."""

import asyncio
import logging
import signal
import sys
from pathlib import Path

from prometheus_client import disable_created_metrics
from pythonjsonlogger.json import JsonFormatter

from shorttail.api.frontdoor import DoorConfig
from shorttail.frontdoor.server import serving


async def _main(config: str, secrets: str) -> None:
    handler, stop = logging.StreamHandler(), asyncio.Event()
    handler.setFormatter(JsonFormatter("%(levelname)s %(message)s", timestamp=True))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    disable_created_metrics()  # type: ignore[no-untyped-call]
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(DoorConfig.model_validate_json(config), Path(secrets)):
        await stop.wait()


asyncio.run(_main(*sys.argv[1:]))
