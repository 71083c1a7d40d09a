"""``train --scheduler``: tables that only a cluster's workers read."""
