# SPDX-License-Identifier: BSD-3-Clause
"""The JSON configurations of SPDK's target and initiator. The rest is left at SPDK's defaults."""
import itertools
import json
import uuid
from pathlib import Path
from typing import Any

from image import SHARE

NQN = "nqn.2026-01.com.example:spdk"
SERVICE = "4420"
CONTROLLER = "remote"
BLOCK = 512

# A subsystem, one of its methods, and the parameters.
Step = tuple[str, str, dict[str, Any]]

_numbers = itertools.count()


def save(steps: list[Step]) -> Path:
    subsystems: dict[str, list[dict[str, Any]]] = {}
    for subsystem, method, params in steps:
        subsystems.setdefault(subsystem, []).append({"method": method, "params": params})
    path = SHARE / f"spdk-{next(_numbers)}.json"
    path.write_text(json.dumps({"subsystems": [{"subsystem": name, "config": config}
                                               for name, config in subsystems.items()]}))
    return path


def malloc_disks(mebibytes: int = 64, count: int = 1) -> list[Step]:
    return [("bdev", "bdev_malloc_create", dict(name=f"disk{index}", block_size=BLOCK,
                                                num_blocks=(mebibytes << 20) // BLOCK))
            for index in range(count)]


def file_disk(path: Path) -> list[Step]:
    return [("bdev", "bdev_aio_create", dict(name="disk0", filename=str(path), block_size=BLOCK))]


def address(ip: str, trtype: str) -> dict[str, str]:
    return dict(trtype=trtype, adrfam="IPv4", traddr=ip, trsvcid=SERVICE)


def target(ips: list[str], disks: list[Step], trtype: str = "RDMA", **transport: Any) -> list[Step]:
    """One subsystem with a namespace for each disk, which keeps its identity over a restart."""
    names = [params["name"] for _, _, params in disks]
    return [
        *disks,
        ("nvmf", "nvmf_create_transport", dict(trtype=trtype, **transport)),
        ("nvmf", "nvmf_create_subsystem",
         dict(nqn=NQN, allow_any_host=True, max_namespaces=len(names))),
        *(("nvmf", "nvmf_subsystem_add_ns",
           dict(nqn=NQN, namespace=dict(bdev_name=name, uuid=str(uuid.UUID(int=number)),
                                        nguid=f"{number:032x}")))
          for number, name in enumerate(names, 1)),
        *(("nvmf", "nvmf_subsystem_add_listener", dict(nqn=NQN, listen_address=address(ip, trtype)))
          for ip in ips),
    ]


def attachment(ip: str, trtype: str = "RDMA", **options: Any) -> dict[str, Any]:
    """The parameters of bdev_nvme_attach_controller."""
    # SPDK's half second is too short for a busy machine or an emulated peer.
    return dict(name=CONTROLLER, subnqn=NQN, fabrics_connect_timeout_us=60_000_000,
                **address(ip, trtype), **options)


def initiator(*attachments: dict[str, Any], **options: Any) -> list[Step]:
    return [("bdev", "bdev_nvme_set_options", dict(rdma_cm_event_timeout_ms=60_000, **options)),
            *(("bdev", "bdev_nvme_attach_controller", params) for params in attachments)]
