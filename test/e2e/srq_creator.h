/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef FERRULE_TEST_SRQ_CREATOR_H
#define FERRULE_TEST_SRQ_CREATOR_H

#include <infiniband/verbs.h>

void create_srq_in_library(struct ibv_pd *pd, struct ibv_srq_init_attr *attr, struct ibv_srq **srq);

#endif
