/* SPDX-License-Identifier: BSD-3-Clause */
/* Address handles. */
#ifndef FERRULE_TRANSPORT_AH_H
#define FERRULE_TRANSPORT_AH_H

#include "net/route.h"

struct fer_ah {
	struct route route;
	struct fer_pd *pd;
	uint32_t mtu;
	_Atomic uint32_t users; /* Posted sends. */
};

#endif
