"""Where traffic goes: breakers, weights, and overflow to peers and to the fallback."""
