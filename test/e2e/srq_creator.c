/* SPDX-License-Identifier: BSD-3-Clause */
/* Built under a name like that of the library in which SPDK creates its SRQs. */

#include "srq_creator.h"

void create_srq_in_library(struct ibv_pd *pd, struct ibv_srq_init_attr *attr, struct ibv_srq **srq)
{
	*srq = ibv_create_srq(pd, attr);
}
