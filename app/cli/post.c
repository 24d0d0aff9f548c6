/* SPDX-License-Identifier: BSD-3-Clause */
/* post: work requests. */

#include <stdlib.h>
#include <string.h>

#include "objects.h"

#define SEND_USAGE "[id=N] [unsignalled] [fence] [resume]"
#define DATA_USAGE SEND_USAGE " [repeat=N]"

struct queue *named_queue(struct call *call, const char *name)
{
	struct object *qp = object_find(call->shell, &qp_noun, name);
	struct object *wq = object_find(call->shell, &wq_noun, name);

	if (qp == NULL && wq == NULL)
		mistyped(call, "there is no qp or wq named '%s'", name);
	if (qp == NULL || (wq != NULL && json_object_get(qp->facts, "wq") != NULL))
		return (struct queue *)wq;
	return (struct queue *)qp;
}

int queue_post_recv(struct queue *queue, const struct fer_recv_wr *wrs, unsigned int count)
{
	return queue->object.noun == &wq_noun ? fer_wq_post(queue->object.wq, wrs, count)
					      : fer_post_recv(queue->object.qp, wrs, count);
}

/* Posts one kind of request or the other, repeat= times, with rising IDs. True if any was taken. */
static bool submit(struct call *call, struct queue *queue, struct fer_send_wr *send,
		   struct fer_recv_wr *recv)
{
	uint64_t *id = send != NULL ? &send->id : &recv->id;
	uint32_t wanted = arg_count(call, "repeat", 1), posted = 0;
	uint64_t first_id =
		arg_number(call, "id", call->shell->next_request_id, FLOW_ID_BIT - 1 - wanted);

	if (call->failed || !available(call, &queue->object))
		return false;
	while (posted < wanted && !call->failed) {
		*id = first_id + posted;

		int taken = send != NULL ? fer_post_send(queue->object.qp, send, 1)
					 : queue_post_recv(queue, recv, 1);

		if (taken == 0)
			fail(call, "the queue of %s '%s' is full; %u of %u were posted",
			     queue->object.noun->name, queue->object.name, posted, wanted);
		else if (library_ok(call, taken))
			posted++;
	}
	call->shell->next_request_id += posted;
	if (posted > 0)
		put_number(call->reply, "id", first_id);
	return posted > 0;
}

static void post_recv(struct call *call)
{
	struct queue *queue = named_queue(call, first_name(call));
	struct fer_sge sges[MAX_SGES];
	struct fer_recv_wr wr = {.sge = sges};

	if (queue == NULL)
		return;
	wr.num_sge = arg_sges(call, queue->object.domain, false, sges);
	submit(call, queue, NULL, &wr);
}

void arg_datagram(struct call *call, const struct object *qp, struct fer_send_wr *wr)
{
	struct object *ah = arg_object(call, "ah", &ah_noun);

	if (qp_query(qp).type != FER_QP_UD) {
		if (ah != NULL || arg(call, "qpn") != NULL || arg(call, "qkey") != NULL)
			fail(call, "ah=, qpn= and qkey= are for UD, which qp '%s' is not",
			     qp->name);
		return;
	}
	if (ah == NULL || arg(call, "qpn") == NULL) {
		fail(call, "a send on the UD qp '%s' needs ah= and qpn=", qp->name);
		return;
	}
	wr->ud = (struct fer_datagram){
		.ah = ah->ah,
		.qpn = arg_qpn(call, "qpn"),
		.qkey = arg_u32(call, "qkey", UINT32_C(1) << 31),
	};
}

/* Reads what all send requests have in common. NULL if there is no such QP. */
static struct queue *begin(struct call *call, enum fer_op op, struct fer_send_wr *wr)
{
	*wr = (struct fer_send_wr){
		.op = op,
		.flags = (arg(call, "unsignalled") ? 0 : FER_SEND_SIGNALED) |
			 (arg(call, "fence") ? FER_SEND_FENCE : 0) |
			 (arg(call, "resume") ? FER_SEND_RESUME : 0) |
			 (arg(call, "solicited") ? FER_SEND_SOLICITED : 0) |
			 (arg(call, "inline") ? FER_SEND_INLINE : 0),
	};
	return arg_object(call, "QP", &qp_noun);
}

static void transfer(struct call *call, enum fer_op op)
{
	bool is_send = op == FER_OP_SEND || op == FER_OP_SEND_IMM || op == FER_OP_SEND_INV;
	struct fer_sge sges[MAX_SGES];
	struct fer_send_wr wr;
	struct queue *qp = begin(call, op, &wr);

	if (qp == NULL)
		return;
	wr.sge = sges;
	wr.num_sge = arg_sges(call, qp->object.domain, wr.flags & FER_SEND_INLINE, sges);
	wr.imm = arg_u32(call, "imm", 0);
	if (op == FER_OP_SEND_INV)
		wr.invalidate_key = parse_key(call, arg(call, "invalidate"), qp->object.domain);
	if (arg(call, "remote") != NULL)
		parse_remote(call, arg(call, "remote"), &wr.remote);
	for (unsigned int i = 0; i < wr.num_sge && !is_send; i++)
		if (sges[i].length > 0 && arg(call, "remote") == NULL)
			mistyped(
				call,
				"missing 'remote', which says where in the peer: remote=ADDR:RKEY");
	wr.remote.compare_add =
		arg_number(call, op == FER_OP_FETCH_ADD ? "add" : "compare", 0, UINT64_MAX);
	wr.remote.swap = arg_number(call, "swap", 0, UINT64_MAX);
	if (is_send)
		arg_datagram(call, &qp->object, &wr);
	submit(call, qp, &wr, NULL);
}

static void post_send(struct call *call)
{
	bool imm = arg(call, "imm") != NULL, invalidates = arg(call, "invalidate") != NULL;

	if (imm && invalidates)
		fail(call, "a SEND carries imm= or invalidate=, not both");
	transfer(call, imm ? FER_OP_SEND_IMM : invalidates ? FER_OP_SEND_INV : FER_OP_SEND);
}

static void post_write(struct call *call)
{
	transfer(call, arg(call, "imm") != NULL ? FER_OP_WRITE_IMM : FER_OP_WRITE);
}

static void post_read(struct call *call)
{
	transfer(call, FER_OP_READ);
}

static void post_compare_swap(struct call *call)
{
	transfer(call, FER_OP_COMPARE_SWAP);
}

static void post_fetch_add(struct call *call)
{
	transfer(call, FER_OP_FETCH_ADD);
}

/* The library trusts a page list, so each page must be the shell's. The caller frees the list. */
static void **arg_pages(struct call *call, struct region *region, uint32_t *count)
{
	char *list = arg(call, "pages"), *text;
	void **pages = zeroed(strlen(list) + 1, sizeof(*pages));

	while (!call->failed && (text = next_piece(&list, ',')) != NULL) {
		struct range page = parse_range(call, text);

		if (call->failed)
			break;
		if (!buffer_holds(page.buffer, (uintptr_t)page.start, region->page_size))
			fail(call, "pages: page %u runs past the end of mr '%s'", *count + 1, text);
		region_keep_mapped(region, page.buffer);
		pages[(*count)++] = page.start;
	}
	return pages;
}

static void keep_mapping(struct queue *qp, void *mapping)
{
	qp->mappings =
		need(reallocarray(qp->mappings, qp->mapping_count + 1, sizeof(*qp->mappings)));
	qp->mappings[qp->mapping_count++] = mapping;
}

static uint32_t arg_next_key(struct call *call, const struct region *region)
{
	const uint32_t key = region_key(region);

	return fer_key_with_tag(key, arg_number(call, "tag", (uint8_t)(key + 1), UINT8_MAX));
}

static void post_fast_reg(struct call *call)
{
	struct fer_send_wr wr;
	struct queue *qp = begin(call, FER_OP_FAST_REG, &wr);
	struct region *region = registered(call, arg_object(call, "mr", &mr_noun));
	struct fer_fast_reg *map = &wr.fast_reg;

	if (region == NULL)
		return;
	if (qp_query(&qp->object).sends_posted == 0)
		queue_forget_mappings(qp);

	void **pages = arg_pages(call, region, &map->num_pages);
	uint64_t span = (uint64_t)map->num_pages * region->page_size;

	map->pages = pages;
	map->first_offset = arg_u32(call, "offset", 0);
	map->length = arg_number(call, "len", span - RTE_MIN(span, map->first_offset), UINT64_MAX);
	map->base = arg_number(call, "base", (uintptr_t)pages[0] + map->first_offset, UINT64_MAX);
	map->access = arg_access(call, FER_ACCESS_LOCAL_WRITE);
	map->key = arg_next_key(call, region);
	if (!submit(call, qp, &wr, NULL)) {
		free(pages);
		return;
	}
	keep_mapping(qp, pages);
	if (region->kind == REGION_FAST) {
		region->base = map->base;
		region->memory.length = map->length;
		region->access = map->access;
	}
	put_number(call->reply, "addr", map->base);
	put_number(call->reply, "lkey", map->key);
	put_number(call->reply, "rkey", map->key);
}

static void post_sig_reg(struct call *call)
{
	struct fer_send_wr wr;
	struct queue *qp = begin(call, FER_OP_SIG_REG, &wr);
	struct region *region = registered(call, arg_object(call, "mr", &mr_noun));

	if (region == NULL)
		return;
	if (qp_query(&qp->object).sends_posted == 0)
		queue_forget_mappings(qp);

	struct fer_signature *signature = arg_signature(call, region);

	wr.sig_reg.signature = signature;
	wr.sig_reg.base = arg_number(call, "base", 0, UINT64_MAX);
	wr.sig_reg.access = arg_access(call, FER_ACCESS_LOCAL_WRITE);
	wr.sig_reg.key = arg_next_key(call, region);
	if (!submit(call, qp, &wr, NULL)) {
		free(signature);
		return;
	}
	keep_mapping(qp, signature);
	if (region->kind == REGION_SIGNATURE) {
		region->base = wr.sig_reg.base;
		region->memory.length = fer_signature_length(signature);
		region->access = wr.sig_reg.access;
	}
	put_number(call->reply, "addr", wr.sig_reg.base);
	put_number(call->reply, "size", fer_signature_length(signature));
	put_number(call->reply, "lkey", wr.sig_reg.key);
	put_number(call->reply, "rkey", wr.sig_reg.key);
}

static void post_bind(struct call *call)
{
	struct fer_send_wr wr;
	struct queue *qp = begin(call, FER_OP_BIND, &wr);
	struct window *window = arg_object(call, "mw", &mw_noun);
	uint64_t offset = 0;
	struct region *region = parse_slice(call, arg(call, "range"), &offset, &wr.bind.length);

	if (call->failed)
		return;

	uint32_t rkey = fer_mw_next_rkey(window->object.mw);

	wr.bind.addr = region->base + offset;
	wr.bind.lkey = region_key(region);
	wr.bind.rkey = fer_key_with_tag(rkey, arg_number(call, "tag", (uint8_t)rkey, UINT8_MAX));
	wr.bind.access = arg_access(call, 0);
	if (!submit(call, qp, &wr, NULL))
		return;
	window->base = wr.bind.access & FER_ACCESS_ZERO_BASED ? 0 : wr.bind.addr;
	window->length = wr.bind.length;
	put_number(call->reply, "addr", window->base);
	put_number(call->reply, "rkey", wr.bind.rkey);
}

static void post_invalidate(struct call *call)
{
	struct fer_send_wr wr;
	struct queue *qp = begin(call, FER_OP_LOCAL_INV, &wr);

	if (qp == NULL)
		return;
	wr.invalidate_key = parse_key(call, arg(call, "key"), qp->object.domain);
	submit(call, qp, &wr, NULL);
}

static const struct command commands[] = {
	{"recv", "QP|WQ [sge=SGE...] [id=N] [repeat=N]", "Post a receive", post_recv},
	{"send",
	 "QP [sge=SGE...] [imm=N] [invalidate=KEY] " DATAGRAM_USAGE
	 " [inline] [solicited] " DATA_USAGE " [remote=REMOTE]",
	 "Post a SEND, which has no use for remote=", post_send},
	{"write", "QP [sge=SGE...] [remote=REMOTE] [imm=N] [inline] [solicited] " DATA_USAGE,
	 "Post a WRITE", post_write},
	{"read", "QP [sge=SGE...] [remote=REMOTE] " DATA_USAGE, "Post a READ", post_read},
	{"compare-swap", "QP sge=SGE remote=REMOTE compare=N swap=N " DATA_USAGE,
	 "Post a compare-and-swap", post_compare_swap},
	{"fetch-add", "QP sge=SGE remote=REMOTE add=N " DATA_USAGE, "Post a fetch-and-add",
	 post_fetch_add},
	{"fast-reg",
	 "QP mr=MR pages=PAGES [offset=N] [len=N] [base=N] [access=RIGHTS] [tag=N] " SEND_USAGE,
	 "Map pages into a free fast region", post_fast_reg},
	{"sig-reg",
	 "QP mr=MR data=RANGES [metadata=RANGE] [block=N] [memory=SIDE] [wire=SIDE] [base=N] "
	 "[access=RIGHTS] [tag=N] " SEND_USAGE,
	 "Map blocks into a free signature key", post_sig_reg},
	{"bind", "QP mw=MW range=RANGE [access=RIGHTS] [tag=N] " SEND_USAGE,
	 "Bind a window; a length of 0 revokes one of type 1", post_bind},
	{"invalidate", "QP key=KEY " SEND_USAGE,
	 "Invalidate a fast region, signature key or type 2 window", post_invalidate},
	{0},
};

const struct noun post_noun = {
	.name = "post",
	.summary = "work requests; their completions report bad keys",
	.commands = commands,
};
