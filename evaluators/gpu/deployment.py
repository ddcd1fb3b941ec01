"""A split as files that can be deployed."""

import json
from collections import Counter
from collections.abc import Sequence

import yaml

from dse.evaluators.gpu.device import Device, mig_starts
from dse.evaluators.gpu.response import Partition


def deployment_files(device: Device, partitions: Sequence[Partition]) -> dict[str, bytes]:
    """Which tenants go where and, for MIG, a configuration for NVIDIA's mig-parted."""
    if not partitions:
        return {}
    kind = partitions[0].share.kind
    key = {"sm": "sms", "mig": "profile", "vgpu": "memory_gb"}[kind]
    rows: list[dict[str, object]] = [{key: p.share.value, "tenants": [t.name for t in p.tenants]} for p in partitions]
    files = {}
    if kind == "mig":
        names = tuple(str(partition.share.value) for partition in partitions)
        rows = [{**row, "start": start} for row, start in zip(rows, mig_starts(device.mig, names) or (), strict=True)]
        config = {"devices": [0], "mig-enabled": True, "mig-devices": dict(Counter(names))}
        files["mig-parted.yaml"] = yaml.safe_dump({"version": "v1", "mig-configs": {"dse": [config]}}, sort_keys=False)
    files["partitions.json"] = json.dumps({"kind": kind, "partitions": rows}, indent=2) + "\n"
    return {name: text.encode() for name, text in files.items()}
