/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Calls for what Ferrule does not offer, each failing in its own convention. The providers' private
 * imports come from exports.sh, but for the two here that return a pointer.
 */

#include "objects.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Exported by libibverbs, but not in its installed header. */
const char *ibv_get_sysfs_path(void);
int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size);
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);
void *verbs_open_device(void);
void *_verbs_init_and_alloc_context(void);

static void *no_object(void)
{
	return fail_to_create(NULL, EOPNOTSUPP);
}

void *verbs_open_device(void)
{
	return no_object();
}

void *_verbs_init_and_alloc_context(void)
{
	return no_object();
}

const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

/* The device has no folder there. */
int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size)
{
	errno = EOPNOTSUPP;
	return -1;
}

/* As for ibv_fork_init(), there is nothing to protect. */
int ibv_dontfork_range(void *base, size_t size)
{
	return 0;
}

int ibv_dofork_range(void *base, size_t size)
{
	return 0;
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return fail(EOPNOTSUPP);
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return fail(EOPNOTSUPP);
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return fail(EOPNOTSUPP);
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return fail(EOPNOTSUPP);
}

int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
				uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)
{
	return -fail(EOPNOTSUPP);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	return no_object();
}

struct ibv_context *ibv_import_device(int cmd_fd)
{
	return no_object();
}

struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle)
{
	return no_object();
}

struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	return no_object();
}

struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	return no_object();
}

/* Nothing can have been imported. */
void ibv_unimport_pd(struct ibv_pd *pd)
{
}

void ibv_unimport_mr(struct ibv_mr *mr)
{
}

void ibv_unimport_dm(struct ibv_dm *dm)
{
}
