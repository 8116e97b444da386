"""A host that handles its failure: python -m tests.distributed.host COORDINATOR HOST_ID [FAILING_ID ...]."""

import atexit
import sys

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.distributed.multihost import broadcast_from_primary_host, initialize_distributed

HANDLED_STATUS = 7

if __name__ == "__main__":
    coordinator, host_id, *failing_ids = sys.argv[1:]
    cluster = ClusterSettings(multi_host=True, coordinator=coordinator, num_hosts=2, host_id=int(host_id))
    atexit.register(print, "The exit handler ran.")
    try:
        with initialize_distributed(cluster):
            if host_id in failing_ids:
                raise KeyError(host_id)
            print(broadcast_from_primary_host(cluster, lambda: "Connected."))
    except KeyError:
        sys.exit(HANDLED_STATUS)
