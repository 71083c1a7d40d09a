"""The L1 programme. `programme` states it, and solves it on working sets."""
