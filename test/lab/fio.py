# SPDX-License-Identifier: BSD-3-Clause
"""Has fio write to a disk and verify it."""
import json


def fio(disk: str, sizes: dict[str, str], options: str = "") -> str:
    """For each range of block sizes, writes so much at random and then reads it all back."""
    jobs = " ".join(f"--name={blocks} --stonewall --bsrange={blocks} --size={size}"
                    for blocks, size in sizes.items())
    return (f"fio --filename={disk} --ioengine=libaio --direct=1 --iodepth=32 --rw=randwrite "
            "--verify=crc32c --verify_fatal=1 --verify_state_save=0 --output-format=json "
            f"{options} {jobs}")


def verified_bytes(output: str) -> int:
    jobs = json.loads(output[output.index("{"):])["jobs"]
    assert all(job["error"] == 0 for job in jobs)
    assert all(job["read"]["io_bytes"] == job["write"]["io_bytes"] for job in jobs)
    return sum(job["read"]["io_bytes"] for job in jobs)
