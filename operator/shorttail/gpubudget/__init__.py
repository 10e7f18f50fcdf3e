"""GPUBudget: it collects its members' claims, divides the GPUs, and reports who has them."""
