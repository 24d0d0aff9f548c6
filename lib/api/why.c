/* SPDX-License-Identifier: BSD-3-Clause */
/* Saying in a sentence why a QP failed. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "api/device.h"

static __rte_format_printf(2, 3) void say(char *text, const char *format, ...)
{
	const size_t used = strlen(text);
	va_list args;

	va_start(args, format);
	vsnprintf(text + used, FER_TEXT_MAX - used, format, args);
	va_end(args);
}

static const char *right_name(uint32_t need)
{
	if (need & FER_ACCESS_BIND)
		return need & FER_ACCESS_LOCAL_WRITE ? "bind or local-write" : "bind";
	if (need & ACCESS_LOCAL_READ)
		return need & FER_ACCESS_LOCAL_WRITE ? "local-write" : "local-read";
	if (need == FER_ACCESS_REMOTE_WRITE)
		return "remote-write";
	return need == FER_ACCESS_REMOTE_READ ? "remote-read" : "remote-atomic";
}

static void say_range_check(char *text, const struct fer_qp *qp, const struct fault *fault)
{
	const struct key_entry *entry = key_find(qp->pd->keys, fault->key);

	if (fault->key == 0 || (entry && entry->kind == KEY_DMA)) {
		say(text, "the range is not all in DPDK's memory");
		return;
	}
	say(text, "the range is out of bounds");
	/* Other kinds may be changing on another engine. */
	if (entry && entry->kind == KEY_PLAIN && entry->latest_key == fault->key)
		say(text, ", for the region has %" PRIu64 " bytes at 0x%" PRIx64, entry->length,
		    entry->base);
}

static void say_key_check(char *text, const struct fer_qp *qp)
{
	static const char *const reasons[] = {
		[CAUSE_KEY_UNKNOWN] = "no such key exists, or its tag differs",
		[CAUSE_KEY_STATE] = "it is in the wrong state (free, invalidated or still valid)",
		[CAUSE_KEY_PD] = "it belongs to another PD",
		[CAUSE_KEY_QP] =
			"it is a type 2 window that another QP bound, or this one before its reset",
		[CAUSE_KEY_KIND] = "this kind of key cannot be used in that way",
		[CAUSE_KEY_BUSY] = "windows are bound to the region",
		[CAUSE_KEY_SIGNED] =
			"it is a signature key, and the QP was created without `signatures`",
		[CAUSE_KEY_BLOCKS] = "it is a signature key, and that is not whole blocks",
		[CAUSE_BAD_SIGNATURE] = "the data has more entries than the key was created for",
		[CAUSE_BAD_PAGE_LIST] =
			"the page list is too long, too short for the length, or not aligned",
	};
	const struct failure *failure = &qp->rare->failure;
	const struct fault *fault = &failure->fault;
	const bool changing = !failure->remote && operations[failure->op].kind == LOCAL &&
			      !(fault->need & ACCESS_LOCAL_READ);
	const bool local = fault->need & ACCESS_LOCAL_READ;

	say(text, "%s 0x%08x was refused",
	    local	      ? "lkey"
	    : failure->remote ? "rkey"
			      : "key",
	    fault->key);
	if (fault->length)
		say(text, " for %" PRIu64 " bytes at 0x%" PRIx64, fault->length, fault->addr);
	say(text, ": ");
	if (failure->cause == CAUSE_KEY_RANGE)
		say_range_check(text, qp, fault);
	else if (failure->cause == CAUSE_KEY_RIGHTS && changing)
		say(text, "the rights 0x%x cannot be given", fault->need);
	else if (failure->cause == CAUSE_KEY_RIGHTS)
		say(text, "it lacks the %s right", right_name(fault->need));
	else if (failure->cause == CAUSE_KEY_PRIVILEGE)
		say(text, "key 0 needs a PD that is %s",
		    local ? "privileged" : "unsafe-global-rkey");
	else
		say(text, "%s", reasons[failure->cause]);
}

static void say_retries(char *text, const struct fer_qp *qp)
{
	const struct failure *failure = &qp->rare->failure;

	say(text, "PSN %u was not acknowledged after %u retries, and ", failure->psn & PSN_MASK,
	    qp->opts.retries);
	if (qp->heard)
		say(text, "the peer was last heard %.3f ms before that",
		    (double)(failure->time - RTE_MIN(qp->last_heard, failure->time)) /
			    MILLISECONDS);
	else
		say(text, "the peer was never heard");
	if (failure->unresolved)
		say(text, "; the next hop does not answer ARP or neighbour discovery, so check the "
			  "address, VLAN and cable");
	else if (failure->mtu_likely)
		say(text,
		    "; small packets got through but one of %" PRIu64 " bytes did not, so the path "
		    "MTU is the likely cause: lower mtu from %u, or raise the network's",
		    failure->fault.length, qp_mtu(qp));
	else if (!qp->heard)
		say(text, "; check the peer's QP number, its PSNs and that it is connected");
}

static void say_nak(char *text, const struct fer_qp *qp)
{
	const struct fault *fault = &qp->rare->failure.fault;

	if (qp->rare->failure.cause == CAUSE_NAK_INVALID)
		say(text,
		    "the peer found the request of %" PRIu64 " bytes invalid (NAK 0x61): too "
		    "long for its receive, misaligned, beyond its READ depth, or at another MTU",
		    fault->length);
	else if (qp->rare->failure.cause == CAUSE_NAK_OPERATION)
		say(text, "the peer could not use its receive buffer (NAK 0x63)");
	else if (qp->rare->failure.op == FER_OP_SEND_INV)
		say(text, "the peer refused to invalidate rkey 0x%08x (NAK 0x62)", fault->key);
	else
		say(text,
		    "the peer refused rkey 0x%08x for %" PRIu64 " bytes at 0x%" PRIx64
		    " (NAK 0x62); its own QP can say by which check",
		    fault->key, fault->length, fault->addr);
}

static void say_cause(char *text, const struct fer_qp *qp)
{
	const struct fault *fault = &qp->rare->failure.fault;

	switch ((enum cause)qp->rare->failure.cause) {
	case CAUSE_KEY_UNKNOWN:
	case CAUSE_KEY_STATE:
	case CAUSE_KEY_PD:
	case CAUSE_KEY_QP:
	case CAUSE_KEY_RIGHTS:
	case CAUSE_KEY_RANGE:
	case CAUSE_KEY_PRIVILEGE:
	case CAUSE_KEY_KIND:
	case CAUSE_KEY_BUSY:
	case CAUSE_KEY_SIGNED:
	case CAUSE_KEY_BLOCKS:
	case CAUSE_BAD_SIGNATURE:
	case CAUSE_BAD_PAGE_LIST:
		say_key_check(text, qp);
		break;
	case CAUSE_NAK_INVALID:
	case CAUSE_NAK_ACCESS:
	case CAUSE_NAK_OPERATION:
		say_nak(text, qp);
		break;
	case CAUSE_RETRY_EXCEEDED:
		say_retries(text, qp);
		break;
	case CAUSE_RNR_RETRY_EXCEEDED:
		say(text, "the peer still had no receive posted, or a full CQ, after %u retries",
		    qp->opts.rnr_retries);
		break;
	case CAUSE_QP_RIGHTS:
		say(text, "this QP does not allow %s", right_name(fault->need));
		break;
	case CAUSE_TOO_MANY_READS:
		say(text, "it is beyond the %u READs and atomics that were agreed",
		    qp->opts.reads_in);
		break;
	case CAUSE_RECV_TOO_SHORT:
		say(text, "the message is longer than its receive of %" PRIu64 " bytes",
		    fault->length);
		break;
	case CAUSE_PARTIAL_BLOCK:
		say(text, "the message ends inside a block of its receive's signature key");
		break;
	case CAUSE_BAD_LENGTH:
		say(text,
		    "a length of %" PRIu64 " bytes disagrees with its header or our MTU of %u",
		    fault->length, qp_mtu(qp));
		break;
	case CAUSE_BAD_SEQUENCE:
		say(text, "its opcode may not follow the one before");
		break;
	case CAUSE_BAD_ALIGNMENT:
		say(text, "an atomic's address is not a multiple of 8");
		break;
	case CAUSE_BAD_RESPONSE:
		say(text,
		    "the reply was of the wrong kind or size; check that both ends have one MTU");
		break;
	case CAUSE_WQ_WITHDRAWN:
		say(text, "the WQ left the ready state in the middle of a message");
		break;
	case CAUSE_PORT_RESET:
		say(text, "the port was reset or removed");
		break;
	case CAUSE_ADDRESS_REMOVED:
		say(text, "its address was removed from the kernel interface, or that went down");
		break;
	case CAUSE_PEER_SILENT:
		say(text,
		    "the peer answered no keep-alive: it was killed, is stopped, or is cut off");
		break;
	case CAUSE_FLUSH_REQUEST:
		say(text, "the application, or a disconnection, moved it there");
		break;
	case CAUSE_NONE:
	case CAUSE_LATER:
	case CAUSE_NO_RECEIVE:
	case CAUSE_CQ_FULL:
		break; /* These fail no QP. */
	}
}

static void say_other_mtu(char *text, const struct fer_qp *qp)
{
	const uint32_t theirs = agreement_other_mtu(qp);

	if (theirs)
		say(text, " The two ends disagree about the path MTU: %u here, %u at the peer.",
		    qp_mtu(qp), theirs);
}

static void explain(char *text, const struct fer_qp *qp)
{
	const struct failure *failure = &qp->rare->failure;
	char peer[FER_IP_TEXT_MAX + 32] = "the network";

	if (qp->route.hop) {
		char ip[FER_IP_TEXT_MAX];
		struct fer_path path;

		prefix_path(&qp->route.prefix, &path);
		snprintf(peer, sizeof(peer), "%s (QP %u)", fer_ip_format(&path.peer, ip),
			 qp->peer_qpn);
	}
	if (failure->status == FER_STATUS_FLUSHED)
		say(text, "The QP is in error because ");
	else if (failure->remote && qp->type == FER_QP_RC)
		say(text, "The packet with PSN %u from %s was refused because ",
		    failure->psn & PSN_MASK, peer);
	else if (failure->remote)
		say(text, "A receive from %s failed because ", peer);
	else if (operations[failure->op].kind == LOCAL)
		say(text, "A %s failed with %s because ", fer_op_name(failure->op),
		    fer_status_name(failure->status));
	else
		say(text, "A %s to %s failed with %s because ", fer_op_name(failure->op), peer,
		    fer_status_name(failure->status));
	say_cause(text, qp);
	say(text, ".");
	say_other_mtu(text, qp);
}

struct look {
	struct fer_qp *qp;
	enum fer_qp_state state;
	bool cq_full;
};

static void look_step(void *arg)
{
	struct look *look = arg;
	struct fer_qp *qp = look->qp;

	look->state = qp->state;
	look->cq_full =
		look->state != FER_QP_ERROR &&
		(!cq_has_room(qp->send_cq) || (qp->rq && !cq_has_room(qp_receive_cq(qp, qp->rq))));
}

/* Needs no step: in a QP that has failed, what this reads is atomic or no longer changes. */
void qp_describe_failure(const struct fer_qp *qp, struct fer_qp_failure *described)
{
	const struct failure *failure = &qp->rare->failure;

	*described = (struct fer_qp_failure){.failed = 1,
					     .status = failure->status,
					     .cause = cause_counter(failure->cause),
					     .psn = failure->psn & PSN_MASK,
					     .key = failure->fault.key,
					     .mtu_likely = failure->mtu_likely,
					     .addr = failure->fault.addr,
					     .length = failure->fault.length};
	/* The sentence looks at the key. */
	pthread_mutex_lock(&pd_dev(qp->pd)->registry.lock);
	explain(described->text, qp);
	pthread_mutex_unlock(&pd_dev(qp->pd)->registry.lock);
}

int fer_qp_why(struct fer_qp *qp, struct fer_qp_failure *failure, size_t size)
{
	if (REQUIRE(qp) || REQUIRE(failure))
		return -EINVAL;

	struct fer_qp_failure ours = {0};
	struct look look = {.qp = qp};

	dev_lock(pd_dev(qp->pd));
	engine_run_step(qp_engine(qp), look_step, &look);
	if (look.state == FER_QP_ERROR) {
		qp_describe_failure(qp, &ours);
	} else {
		say(ours.text, "The QP has not failed; it is in %s.",
		    fer_qp_state_name(look.state));
		say_other_mtu(ours.text, qp);
	}
	dev_unlock(pd_dev(qp->pd));
	if (look.cq_full)
		say(ours.text, " Its CQ is full, which holds its work back until it is reaped.");
	copy_out(failure, size, &ours, sizeof(ours));
	return 0;
}
