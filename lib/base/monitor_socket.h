/* SPDX-License-Identifier: BSD-3-Clause */
/* What the monitor and ferrule-stat agree on: the socket's name, and whom to trust on it. */
#ifndef FERRULE_BASE_MONITOR_SOCKET_H
#define FERRULE_BASE_MONITOR_SOCKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/*
 * The name is abstract, so that it ends with the process. Any user can bind such a name, so a
 * random suffix follows, and only the kernel's credentials say who listens.
 */
#define MONITOR_NAME_PREFIX "ferrule-monitor-"

/* Returns the address's length. */
static inline socklen_t monitor_address(struct sockaddr_un *address, const char *suffix)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, MONITOR_NAME_PREFIX "%s",
		 suffix);
	return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
}

/* In a user namespace, every user who is not mapped appears as "nobody". */
static inline bool uid_is_ambiguous(uid_t uid)
{
	if (uid != 65534)
		return false;

	FILE *map = fopen("/proc/self/uid_map", "re");
	char line[64];

	if (!map)
		return true;

	const bool maps_all = fgets(line, sizeof(line), map) && strstr(line, " 4294967295");

	fclose(map);
	return !maps_all;
}

/* Whether the other end of a connection is `user`. Its process ID is 0 if that is unknown. */
static inline bool peer_is_user(int fd, uid_t user, struct ucred *peer)
{
	*peer = (struct ucred){0};
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof(*peer)}) == 0 &&
	       peer->uid == user && !uid_is_ambiguous(user);
}

#endif
