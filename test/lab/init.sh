#!/busybox sh
# SPDX-License-Identifier: BSD-3-Clause
# A guest's first process: mounts the host's folders, then runs what the second serial port sends.
# shellcheck shell=dash
set -e
/busybox mkdir -p /proc /sys /dev /tmp /run /mnt /var /root /lib
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do
	/busybox insmod "$module"
done
while read -r tag options folder; do
	/busybox mkdir -p "$folder"
	/busybox mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$options" "$tag" "$folder"
done </shares
/busybox ln -s usr/bin usr/sbin usr/lib64 /
/busybox ln -s /usr/lib/x86_64-linux-gnu /lib/
/busybox ln -s /run /var/
/busybox ln -s /proc/self/fd /dev/
/busybox mkdir /dev/shm

export PATH=/usr/sbin:/usr/bin HOME=/root
exec </dev/ttyS1
/busybox stty raw -echo
echo "lab: ready"
# BusyBox's read loses half a line when a child ends, and its cat locks the pipe while it waits.
/usr/bin/cat | /busybox sh
