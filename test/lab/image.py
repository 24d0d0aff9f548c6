# SPDX-License-Identifier: BSD-3-Clause
"""The kernel and the initial file system that guests boot from."""
import os
import shutil
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FERRULE_BUILD", SOURCE / "build"))
# Writable, and at the same path on the host and in every guest.
SHARE = Path("/run/lab")

BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p"]
ETC = ["ld.so.cache", "libibverbs.d", "alternatives", "protocols", "passwd", "group", "mke2fs.conf"]


def create_share() -> None:
    """Needs a mount namespace of its own, as it hides the machine's /run."""
    subprocess.run(["mount", "-t", "tmpfs", "lab", "/run"], check=True)
    SHARE.mkdir()


class Image:
    """An initramfs that holds only enough to mount the host's programs over 9p."""

    def __init__(self, kernel_root: Path, folder: Path, *programs: Path) -> None:
        """`programs` are further folders that guests may read."""
        self.kernel_root = kernel_root
        self.kernel = next(kernel_root.glob("boot/vmlinuz-*"))
        self.initramfs = folder / "initramfs.cpio"
        # Each is a folder of the host, its place in the guest, and whether guests may write to it.
        self.shares = [
            (Path("/usr"), Path("/usr"), False),
            (kernel_root / "lib/modules", Path("/lib/modules"), False),
            (SOURCE, SOURCE, False),
            (BUILD, BUILD, False),
            (SHARE, SHARE, True),
            *((path, path, False) for path in programs),
        ]
        self._pack(folder / "initramfs")

    def qemu_options(self) -> list[str]:
        options = ["-kernel", str(self.kernel), "-initrd", str(self.initramfs)]
        for index, (folder, _, writable) in enumerate(self.shares):
            path = str(folder).replace(",", ",,")
            options += ["-virtfs", f"local,path={path},mount_tag=share{index},multidevs=remap,"
                        f"security_model=none,readonly={'off' if writable else 'on'}"]
        return options

    def _boot_modules(self) -> list[Path]:
        """In the order in which they load."""
        version = self.kernel.name.removeprefix("vmlinuz-")
        listing = subprocess.check_output(
            ["modprobe", "-d", str(self.kernel_root), "-S", version, "--show-depends", "-a",
             *BOOT_MODULES], text=True)
        lines = dict.fromkeys(line.strip() for line in listing.splitlines())
        return [Path(line.removeprefix("insmod ")) for line in lines if line.startswith("insmod ")]

    def _pack(self, root: Path) -> None:
        (root / "modules").mkdir(parents=True)
        (root / "etc").mkdir()
        shutil.copy("/bin/busybox", root)
        shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
        (root / "init").chmod(0o755)
        for index, module in enumerate(self._boot_modules()):
            shutil.copy(module, root / f"modules/{index:02}-{module.name}")
        present = [path for name in ETC if (path := Path("/etc", name)).exists()]
        subprocess.run(["cp", "-RP", *present, root / "etc"], check=True)
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (root / "shares").write_text("".join(
            f"share{index} {'rw' if writable else 'ro,cache=loose'} {place}\n"
            for index, (_, place, writable) in enumerate(self.shares)))
        with self.initramfs.open("wb") as archive:
            subprocess.run("find . | cpio --quiet -o -H newc -R 0:0", shell=True, cwd=root,
                           stdout=archive, check=True)
