"""Two Ray nodes on loopback, with no dashboard, no usage report and no look-up of any kind."""

import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from lakemark.runs.ray_cluster import on_loopback


@contextmanager
def two_nodes(cores_each=2):
    """Sets RAY_ADDRESS, and gives Ray's handle on the cluster."""
    import ray
    from ray.cluster_utils import Cluster

    importable = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]))
    # Ray's sockets lie in this folder, and their paths must be short.
    with (
        TemporaryDirectory(prefix="ray") as folder,
        on_loopback(),
        patch.dict(os.environ, PYTHONPATH=importable, RAY_TMPDIR=folder, AWS_EC2_METADATA_DISABLED="true"),
    ):
        cluster = Cluster(enable_token_auth=False)
        try:
            cluster.add_node(
                num_cpus=cores_each, include_dashboard=False, no_monitor=True, include_log_monitor=False
            )
            cluster.add_node(num_cpus=cores_each)
            os.environ["RAY_ADDRESS"] = cluster.address
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
