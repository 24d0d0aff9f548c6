/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Requests on a QP that has signature keys. One with a bad block halts the queue: those behind it
 * are cancelled until the program has answered each such failure with FER_SEND_RESUME.
 */
#include "mem/key_change.h"
#include "transport/signing.h"

enum {
	VERIFY_BYTES = 32 << 10 /* In one turn, of which a poll may give it many. */
};

static void set_verdict(struct send_wqe *wqe, const struct bad_block *bad)
{
	wqe->verdict = (struct verdict){*bad, wqe->op};
	wqe->flags |= WQE_HAS_VERDICT | FER_SEND_SIGNALED;
}

static void leave_unsent(struct send_wqe *wqe, const struct bad_block *bad)
{
	set_verdict(wqe, bad);
	wqe->op = OP_UNSENT;
	wqe->flags &= ~WQE_CHECKS_BLOCKS;
	wqe->length = 0;
}

static void halt(struct fer_qp *qp)
{
	qp_count(qp, FER_COUNTER_BAD_BLOCKS);
	qp->requester.halts++;
}

/* Nothing leaves before all of it has passed, so a peer never gets a message with a bad block. */
static enum step verify(struct fer_qp *qp, struct send_wqe *wqe, const struct cursor *data)
{
	struct signing *signing = qp_signing(qp);
	const uint32_t length = RTE_MIN(wqe->length - signing->verified, (uint32_t)VERIFY_BYTES);
	struct bad_block bad = {0};

	if (!cursor_verify(data, signing->verified, length, &bad)) {
		leave_unsent(wqe, &bad);
		halt(qp);
	} else if ((signing->verified += length) != wqe->length) {
		return STEP_YIELD;
	}
	signing->verified = 0;
	return STEP_DONE;
}

static enum step admit_keys(struct fer_qp *qp, struct send_wqe *wqe)
{
	const bool fetch = wqe_kind(wqe) == FETCH;
	struct cursor data;
	struct fault fault;

	qp_cursor_init(qp, &data);
	/* Beginning it will name any key that is refused. */
	if (wqe_open(qp, wqe, wqe_kind(wqe), &data, &fault) || !cursor_is_signed(&data))
		return STEP_DONE;
	if (!cursor_has_whole_blocks(&data, &fault)) {
		fault.need = ACCESS_LOCAL_READ;
		wqe->end_psn = qp->requester.send_psn;
		qp->requester.fresh++;
		requester_reject(qp, wqe, FER_STATUS_LOCAL_LENGTH_ERROR, CAUSE_KEY_BLOCKS, &fault);
		return STEP_BLOCKED;
	}
	if (!cursor_checks(&data, fetch))
		return STEP_DONE;
	if (!fetch)
		return verify(qp, wqe, &data);
	wqe->flags |= WQE_CHECKS_BLOCKS;
	return STEP_DONE;
}

enum step signing_admit(struct fer_qp *qp, struct send_wqe *wqe)
{
	struct requester *req = &qp->requester;
	const bool local = wqe_kind(wqe) == LOCAL;

	/* It may be the response to a READ whose blocks have yet to pass. */
	if (req->checking_reads && !local && wqe->op != FER_OP_READ)
		return STEP_BLOCKED;
	/* Those READs may bring the very blocks that are to be checked. */
	if (wqe->flags & FER_SEND_FENCE && req->reads)
		return STEP_BLOCKED;
	if (wqe->flags & FER_SEND_RESUME && !(wqe->flags & WQE_RESUMED)) {
		wqe->flags |= WQE_RESUMED;
		req->halts -= req->halts != 0;
	}
	if (local)
		return STEP_DONE;
	if (req->halts && !(wqe->flags & FER_SEND_RESUME)) {
		leave_unsent(wqe, &(struct bad_block){.status = FER_STATUS_CANCELLED});
		return STEP_DONE;
	}
	return admit_keys(qp, wqe);
}

enum cause signing_map(struct fer_qp *qp, const struct send_wqe *wqe, struct fault *fault)
{
	const struct key_entry *entry = key_find(qp->pd->keys, wqe->sig_reg.key);
	const struct outbox *out = &qp_ctx(qp)->out;

	/* A payload that has yet to be copied may need the key's last mapping. */
	for (unsigned int i = 0; entry && i < out->copies; i++)
		if (out->copy[i].from == entry->map)
			return CAUSE_LATER;
	return key_sign(qp->pd, wqe->id, &wqe->sig_reg, qp->transport->stage.reader, fault);
}

/* Such a key is mapped for each I/O, and waiting for every request would leave one in flight. */
bool signing_key_is_idle(const struct fer_qp *qp, uint32_t key)
{
	const struct key_entry *entry = key_find(qp->pd->keys, key);

	if (!entry || entry->kind != KEY_SIGNATURE)
		return false;
	for (uint32_t at = qp->requester.oldest; at != qp->requester.fresh; at++) {
		const struct send_wqe *wqe = ring_slot(&qp->sq, at);
		const struct sgl list = wqe_sgl(qp, wqe);

		if (wqe_kind(wqe) == LOCAL || wqe_is_inline(wqe) || wqe->flags & WQE_HAS_VERDICT)
			continue;
		for (unsigned int i = 0; i < list.count; i++)
			if (list.sge[i].lkey == key)
				return false;
	}
	return true;
}

void signing_end_read(struct fer_qp *qp, struct send_wqe *wqe)
{
	struct bad_block *bad = &qp_signing(qp)->response.bad;

	qp->requester.checking_reads--;
	if (!bad->status)
		return;
	set_verdict(wqe, bad);
	halt(qp);
	bad->status = FER_STATUS_SUCCESS;
}
