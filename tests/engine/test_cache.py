"""vLLM takes what `model.cache` tells it."""

import json
import subprocess

from shorttail.act import manifests
from shorttail.decide.inputs import Pool
from shorttail.sandbox.vllm import install
from tests.support.specs import spec

ASK = """
import json, os
from vllm import envs
from vllm.compilation.compiler_interface import initialize_inductor_cache
from vllm.v1.worker.startup_plan import _plan_path
initialize_inductor_cache(envs.VLLM_CACHE_ROOT)
paths = _plan_path("x"), os.environ["TORCHINDUCTOR_CACHE_DIR"], os.environ["TRITON_CACHE_DIR"]
print(json.dumps([envs.VLLM_ENABLE_STARTUP_PLAN, *paths]))
"""


def test_the_startup_plan_and_compiled_kernels_go_to_the_volume(tmp_path):
    cached = spec(model={"cache": {"claimName": "models"}})
    made = manifests.deployment(
        manifests.Owner("ns", "chat", "uid"), cached, Pool("chat"), 1, None, ""
    )
    given = made["spec"]["template"]["spec"]["containers"][0]["env"]
    environment = {v["name"]: v["value"].replace("/model-cache", str(tmp_path)) for v in given}
    said = subprocess.run(
        [install.ensure() / "bin/python", "-I", "-c", ASK],
        env=environment | {"VLLM_NO_USAGE_STATS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    enabled, *paths = json.loads(said.stdout.splitlines()[-1])
    assert enabled
    assert all(path.startswith(str(tmp_path)) for path in paths)
