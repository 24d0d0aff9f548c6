/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Protected namespaces. A buffer holds blocks as the disk does, and a signature key over it makes,
 * checks or strips their tuples on the way from or to the host.
 */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

struct signature_key {
	SLIST_ENTRY(signature_key) entry;
	struct fer_mr *mr;
	bool mapped; /* It is invalidated only when it is next needed. */
};

/* It lies in the buffer, behind the blocks. */
struct mapping {
	struct fer_signature signature;
	struct iovec blocks[];
};

static_assert(PROTECTED_SIZE(NVME_PAGE) >= 8 * (sizeof(struct slot) + sizeof(struct iovec)) +
						   PAGE_PADDING + sizeof(struct mapping),
	      "a small buffer holds its blocks and their mapping, and so does a large one");

static bool host_has_tuples(const struct request *request)
{
	return !(request->command.io.control & NVME_PRACT);
}

uint32_t protection_wire_block(const struct request *request)
{
	return (1 << BLOCK_SHIFT) + (host_has_tuples(request) ? TUPLE_SIZE : 0);
}

uint16_t protection_check_command(const struct request *request)
{
	const struct nvme_command *command = &request->command;

	if (command->sgl.type == NVME_SGL_IN_CAPSULE)
		return NVME_SGL_TYPE_INVALID;
	/* In type 1, the reference tag is the block's address. */
	if (command->io.control & NVME_CHECK_REF_TAG &&
	    command->io.ref_tag != (uint32_t)command->io.lba)
		return NVME_INVALID_PROTECTION;
	return NVME_SUCCESS;
}

static struct fer_protection side_of(const struct nvme_command *command)
{
	const uint32_t control = command->io.control;

	return (struct fer_protection){
		.guard = FER_GUARD_CRC16,
		.type = 1,
		.ref_tag = command->io.ref_tag,
		.app_tag = command->io.app_tag,
		.app_tag_mask = command->io.app_tag_mask,
		.escapes = 1,
		.unchecked = (control & NVME_CHECK_GUARD ? 0 : FER_FIELD_GUARD) |
			     (control & NVME_CHECK_APP_TAG ? 0 : FER_FIELD_APP_TAG) |
			     (control & NVME_CHECK_REF_TAG ? 0 : FER_FIELD_REF_TAG),
	};
}

static struct slot *slot_of(const struct request *request, uint32_t block)
{
	return (struct slot *)(request->data + buffer_offset(request, block));
}

/* A slot that holds only zeros has never been written, and its tuple escapes every check. */
uint16_t protection_check_slots(struct request *request)
{
	static const struct slot unwritten;

	for (uint32_t block = 0; block < request->blocks; block++) {
		struct slot *slot = slot_of(request, block);

		if (slot->written == 1)
			continue;
		if (memcmp(slot, &unwritten, sizeof(*slot)) == 0) {
			memset(slot->tuple, UINT8_MAX, sizeof(slot->tuple));
		} else if (request->command.io.control & NVME_CHECK_GUARD) {
			/* Its tuple may have become one that escapes, as erased flash would. */
			warnx("namespace %u, block %" PRIu64 ": its slot is damaged",
			      request->disk->nsid, request->command.io.lba + block);
			return NVME_GUARD_ERROR;
		}
	}
	return NVME_SUCCESS;
}

static void prepare_to_write(struct request *request, uint32_t block)
{
	struct slot *slot = slot_of(request, block);

	slot->written = 1;
	/* The padding goes to the disk too, and must not be what the buffer last held. */
	if (block + 1 < request->blocks)
		memset(slot + 1, 0, (uint8_t *)slot_of(request, block + 1) - (uint8_t *)(slot + 1));
}

static const struct fer_signature *describe_buffer(struct request *request)
{
	struct mapping *mapping = (struct mapping *)(slot_of(request, request->blocks - 1) + 1);

	for (uint32_t block = 0; block < request->blocks; block++) {
		if (request->command.opcode == NVME_WRITE)
			prepare_to_write(request, block);
		mapping->blocks[block] =
			(struct iovec){slot_of(request, block), offsetof(struct slot, written)};
	}
	mapping->signature = (struct fer_signature){
		.data = mapping->blocks,
		.data_count = request->blocks,
		.block_size = 1 << BLOCK_SHIFT,
		.memory = side_of(&request->command),
	};
	if (host_has_tuples(request))
		mapping->signature.wire = mapping->signature.memory;
	return &mapping->signature;
}

/* A key is in its host's PD. So each share keeps as many as it has ever held buffers. */
static struct signature_key *take_key(const struct request *request)
{
	struct share *share = request_share(request);
	struct signature_key *key = SLIST_FIRST(&share->keys);
	const uint32_t most = request->buffer_class == BUFFER_PAGE ? NVME_PAGE : MAX_TRANSFER;

	if (key) {
		SLIST_REMOVE_HEAD(&share->keys, entry);
		return key;
	}
	key = calloc(1, sizeof(*key));
	if (key &&
	    fer_mr_create_signature(request->queue->host->pd, most >> BLOCK_SHIFT, &key->mr) == 0)
		return key;
	free(key);
	return NULL;
}

static void destroy_key(struct signature_key *key)
{
	fer_mr_deregister(key->mr);
	free(key);
}

bool protection_begin(struct request *request)
{
	struct signature_key *key = request->key = take_key(request);

	if (!key) {
		queue_doom(request->queue, "there is no memory for a signature key");
		return false;
	}
	request->sges[0] = (struct fer_sge){0, request->length, fer_mr_lkey(key->mr)};
	return true;
}

unsigned int protection_map(struct request *request, struct fer_send_wr wrs[2])
{
	struct signature_key *key = request->key;
	const uint32_t lkey = fer_mr_lkey(key->mr);
	unsigned int count = 0;

	if (key->mapped)
		wrs[count++] = (struct fer_send_wr){
			.id = step_id(request), .op = FER_OP_LOCAL_INV, .invalidate_key = lkey};
	wrs[count++] = (struct fer_send_wr){
		.id = step_id(request),
		.op = FER_OP_SIG_REG,
		.sig_reg = {describe_buffer(request), 0, lkey, FER_ACCESS_LOCAL_WRITE},
	};
	key->mapped = true;
	return count;
}

void protection_end(struct request *request)
{
	/* A flush leaves it unknown whether the key is mapped. */
	if (request->queue->doomed)
		destroy_key(request->key);
	else
		SLIST_INSERT_HEAD(&request_share(request)->keys, request->key, entry);
}

void protection_free_keys(struct share *share)
{
	for (struct signature_key *key; (key = SLIST_FIRST(&share->keys));) {
		SLIST_REMOVE_HEAD(&share->keys, entry);
		destroy_key(key);
	}
}

uint16_t protection_status(const struct request *request, const struct fer_wc *wc)
{
	if (request->command.opcode == NVME_READ)
		warnx("namespace %u, block %" PRIu64 ": %s; expected 0x%" PRIx64
		      ", found 0x%" PRIx64,
		      request->disk->nsid,
		      request->command.io.lba + wc->bad_offset / protection_wire_block(request),
		      fer_status_name(wc->status), wc->expected, wc->actual);
	if (wc->status == FER_STATUS_BAD_GUARD)
		return NVME_GUARD_ERROR;
	return wc->status == FER_STATUS_BAD_APP_TAG ? NVME_APP_TAG_ERROR : NVME_REF_TAG_ERROR;
}
