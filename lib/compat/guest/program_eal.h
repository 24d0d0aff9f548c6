/* SPDX-License-Identifier: BSD-3-Clause */
/* Living in an EAL that the program has started. */
#ifndef FERRULE_COMPAT_PROGRAM_EAL_H
#define FERRULE_COMPAT_PROGRAM_EAL_H

#include "support/device.h"

/*
 * Probes the ports that -a and --vdev name, and says that other options are ignored. If `net` has
 * no port and they name just one, that becomes its port, since the program may have others.
 * Returns 0, or a negative errno value after printing the cause.
 */
int program_eal_probe(const struct app_args *args, struct app_net *net);

/* Has `stop` run first whenever rte_eal_cleanup() is called. Returns as above. */
int program_eal_before_cleanup(void (*stop)(void));

/* Once we have started the EAL: has rte_eal_init() say why the program cannot. Returns as above. */
int program_eal_forbid(void);

#endif
