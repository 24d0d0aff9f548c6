/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps DPDK off the state of a program that does not know that DPDK is there. */
#ifndef FERRULE_COMPAT_GUEST_H
#define FERRULE_COMPAT_GUEST_H

#include <stdbool.h>

/*
 * Call it before starting the EAL. It covers DPDK's libraries, and those that the EAL goes on
 * to load, for the life of the process. Returns 0, or an errno value after printing it.
 */
int guest_confine_dpdk(void);

/* Whether the address lies in one of DPDK's shared libraries. */
bool guest_is_dpdk_code(const void *address);

#endif
