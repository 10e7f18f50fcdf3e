"""Real vLLM in the sandbox, with a timer in place of the GPU.

`install` runs in Shorttail's own environment. The other modules run in vLLM's.
"""
