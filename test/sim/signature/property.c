/* SPDX-License-Identifier: BSD-3-Clause */
/* Seeded transfers in every mode, against the model. FERRULE_SEEDS says how many. */
#include <stdio.h>
#include <stdlib.h>

#include "ends.h"

enum {
	USUAL_SEEDS = 1500,
	MOST_BLOCKS = 80,
	HEADER_ROOM = 512, /* At the start of each host's memory. Blocks follow. */
	METADATA_AT = HEADER_ROOM + MOST_BLOCKS * 4112 + MAX_ENTRIES * 16,
	MEMORY = METADATA_AT + MOST_BLOCKS * 16,
	BASE = 0x7000000,
};

static struct dice dice;
static unsigned long seed;

/* The memory at one end of a transfer. A plain one holds the wire's image. */
struct store {
	const struct end *end;
	bool is_plain;
	struct iovec entries[MAX_ENTRIES];
	struct fer_signature signature;
	uint32_t key;
	uint64_t addr;
};

struct trial {
	enum fer_op op;
	uint32_t header; /* Plain bytes before the blocks. */
	struct store source, sink;
	struct image from, wire, to;
	struct finding at_source, at_sink;
};

static uint32_t below(uint32_t bound)
{
	return dice_below(&dice, bound);
}

/* A side that suits `like`, as the other side of a key must. */
static struct fer_protection draw_side(const struct fer_protection *like)
{
	const uint64_t ones =
		UINT64_MAX >> (64 - 8 * model_field(like->guard, FER_FIELD_REF_TAG).size);

	return (struct fer_protection){
		.guard = like->guard,
		.seed = like->seed,
		.type = like->type == 3 ? 3 : 1 + below(2),
		.ref_tag = below(4) ? dice_roll(&dice) & ones : ones - below(3),
		.app_tag = (uint16_t)dice_roll(&dice),
		.app_tag_mask = below(4) ? UINT16_MAX : (uint16_t)dice_roll(&dice),
		.unchecked = below(4) ? 0 : below(8),
		.escapes = below(2),
	};
}

static void damage(const struct image *image)
{
	const uint32_t block = below(image->blocks), how = below(6);
	const struct field app = model_field(image->side.guard, FER_FIELD_APP_TAG),
			   ref = model_field(image->side.guard, FER_FIELD_REF_TAG);
	uint8_t *tuple = image_tuple(image, block);

	if (how < 3) {
		const struct field field = model_field(image->side.guard, 1 << how);

		tuple[field.at + below(field.size)] ^= 1 << below(8);
		return;
	}
	*(tuple - 1 - below(image->block_size)) ^= 1 << below(8);
	if (how >= 4)
		memset(tuple + app.at, 0xff, app.size);
	if (how == 5)
		memset(tuple + ref.at, 0xff, ref.size);
}

/* Cuts the blocks into entries with gaps between them. */
static void lay_out(struct store *store, const struct image *image, struct fer_protection carried)
{
	uint8_t *at = store->end->host->mem + HEADER_ROOM;
	const bool apart = !store->is_plain && image->side.guard && below(2);
	uint32_t left = apart ? image->blocks * image->block_size : image_size(image), count = 0;

	for (uint32_t more = store->is_plain || below(3) == 0 ? 0 : below(MAX_ENTRIES); left;
	     more--) {
		const uint32_t length = more ? below(RTE_MIN(left, 2 * left / more) + 1) : left;

		store->entries[count++] = (struct iovec){at, length};
		at += length + below(16);
		left -= length;
	}
	store->signature = (struct fer_signature){store->entries, count, image->block_size,
						  .memory = image->side, .wire = carried};
	if (apart)
		store->signature.metadata =
			(struct iovec){store->end->host->mem + METADATA_AT,
				       (size_t)image->blocks * model_tuple_size(image->side.guard)};
	store->addr = store->is_plain ? HEADER_ROOM : BASE;
	store->key = store->is_plain ? store->end->host->key
				     : map_signature(store->end, &store->signature, BASE);
}

/* Writes the image into `memory`, which is the store's host's or a copy of it. */
static void spread(const struct store *store, const struct image *image, uint8_t *memory)
{
	const struct iovec *entry = store->entries;
	uint8_t *metadata = memory + METADATA_AT;
	size_t used = 0;

	for (uint32_t i = 0; i < image_size(image); i++) {
		if (store->signature.metadata.iov_base &&
		    i % image_stride(image) >= image->block_size) {
			*metadata++ = image->bytes[i];
			continue;
		}
		for (; used == entry->iov_len; used = 0)
			entry++;
		memory[(uint8_t *)entry->iov_base - store->end->host->mem + used++] =
			image->bytes[i];
	}
}

static void draw_transfer(struct trial *trial)
{
	static const struct fer_protection none;
	const uint32_t guards = dev_info(ends[0].host).guards;
	struct fer_protection like = {.type = 1 + below(3)};

	while (!(guards >> like.guard & 1))
		like.guard = below(4);
	like.seed = below(4) ? 0 : UINT16_MAX;

	const struct fer_protection carried = below(4) ? draw_side(&like) : none;
	struct fer_protection sides[2];
	struct store *stores[] = {&trial->source, &trial->sink};

	for (unsigned int i = 0; i < 2; i++) {
		stores[i]->end = &ends[i ^ (trial->op == FER_OP_READ)];
		stores[i]->is_plain = below(3) == 0;
		sides[i] = stores[i]->is_plain		? carried
			   : !carried.guard || below(2) ? draw_side(&like)
							: none;
	}
	trial->from = (struct image){sides[0], below(2) ? 512 : 4096,
				     1 + below(below(8) ? 6 : MOST_BLOCKS)};
	trial->from.bytes = malloc(image_size(&trial->from));
	dice_fill(&dice, trial->from.bytes, image_size(&trial->from));
	image_protect(&trial->from);
	for (uint32_t count = sides[0].guard ? below(3) : 0; count; count--)
		damage(&trial->from);
	trial->wire = image_convert(&trial->from, carried);
	trial->to = image_convert(&trial->wire, sides[1]);
	if (!trial->source.is_plain)
		trial->at_source = image_check(&trial->from);
	if (!trial->sink.is_plain)
		trial->at_sink = image_check(&trial->wire);
	lay_out(&trial->source, &trial->from, carried);
	lay_out(&trial->sink, &trial->to, carried);

	const struct store *remote = trial->op == FER_OP_READ ? &trial->source : &trial->sink;

	trial->header =
		(trial->op == FER_OP_SEND || remote->is_plain) && below(2) ? below(HEADER_ROOM) : 0;
}

/* The header, and then the blocks cut anywhere. Returns how many. */
static uint8_t draw_sges(const struct trial *trial, const struct store *store, struct fer_sge *sges)
{
	uint32_t left = image_size(&trial->wire);
	uint8_t count = 0;

	if (trial->header)
		sges[count++] = AT(*store->end->host, HEADER_ROOM - trial->header, trial->header);
	for (uint32_t more = below(2) ? 0 : below(7); left; more--) {
		const uint32_t length = more ? below(left + 1) : left;

		sges[count++] = (struct fer_sge){store->addr + image_size(&trial->wire) - left,
						 length, store->key};
		left -= length;
	}
	return count;
}

/* Behind the transfer goes a SEND, as a storage target's response does. */
static void post(const struct trial *trial)
{
	const bool reads = trial->op == FER_OP_READ;
	const struct store *local = reads ? &trial->sink : &trial->source,
			   *remote = reads ? &trial->source : &trial->sink;
	struct fer_sge sges[8];

	if (trial->op == FER_OP_SEND)
		RECEIVE(ends[1].qp, .id = 1, .sge = sges,
			.num_sge = draw_sges(trial, remote, sges));
	if (trial->op == FER_OP_WRITE_IMM)
		RECEIVE(ends[1].qp, .id = 1);
	RECEIVE(ends[1].qp, .id = 2);
	POST(ends[0].qp, .id = 1, .op = trial->op, .sge = sges,
	     .num_sge = draw_sges(trial, local, sges),
	     .remote = {remote->addr - trial->header, remote->key});
	POST(ends[0].qp, .id = 2, .op = FER_OP_SEND);
}

static void check_responder(const struct trial *trial, bool has_response)
{
	const bool reads = trial->op == FER_OP_READ;
	const struct finding finding = reads ? trial->at_source : trial->at_sink;
	const uint32_t key = reads ? trial->source.key : trial->sink.key;
	const bool receives = trial->op == FER_OP_SEND || trial->op == FER_OP_WRITE_IMM;
	struct fer_cq *cq = ends[1].host->cq;
	unsigned int responses = 0, reports = 0;
	struct fer_wc wc;

	if (receives || (finding.status && !reads)) {
		wc = await_completion(cq);
		check_finding(wc, finding, key, image_stride(&trial->wire));
		assert_int_equal(wc.id, receives ? 1 : MAPPING_ID);
		assert_true(receives || wc.op == FER_OP_PEER_WRITE);
	}
	/* A SEND may overtake a READ, and each piece of that may have its own report. */
	while (fer_cq_poll(cq, &wc, 1) == 1) {
		if (wc.op != FER_OP_PEER_READ) {
			assert_true(wc.id == 2 && wc.status == FER_STATUS_SUCCESS);
			responses++;
		} else if (reports++ == 0) {
			check_finding(wc, finding, key, image_stride(&trial->wire));
			assert_int_equal(wc.id, MAPPING_ID);
		} else {
			assert_true(wc.bad_offset > finding.block * image_stride(&trial->wire));
		}
	}
	assert_int_equal(responses, has_response);
	assert_int_equal(reports != 0, reads && finding.status);
}

static void run_trial(struct trial *trial)
{
	const bool reads = trial->op == FER_OP_READ;
	const struct finding finding = reads ? trial->at_sink : trial->at_source;
	const bool moves = reads || !finding.status;
	uint8_t *const source = trial->source.end->host->mem, *const sink =
								      trial->sink.end->host->mem;
	static uint8_t expected[MEMORY];

	spread(&trial->source, &trial->from, source);
	memcpy(expected, sink, MEMORY);
	if (moves) {
		spread(&trial->sink, &trial->to, expected);
		memcpy(expected + HEADER_ROOM - trial->header, source + HEADER_ROOM - trial->header,
		       trial->header);
	}
	post(trial);

	const struct fer_wc wc = await_completion(ends[0].host->cq);

	assert_true(wc.id == 1 && wc.op == trial->op);
	check_finding(wc, finding, reads ? trial->sink.key : trial->source.key,
		      image_stride(&trial->wire));
	completion(ends[0].host->cq, finding.status ? FER_STATUS_CANCELLED : FER_STATUS_SUCCESS);
	assert_memory_equal(sink, expected, MEMORY);
	if (moves)
		check_responder(trial, !finding.status);
	no_completion(ends[1].host->cq);

	/* The connection has survived. */
	POST(ends[0].qp, .op = FER_OP_WRITE, .flags = finding.status ? FER_SEND_RESUME : 0);
	POST(ends[0].qp, .op = FER_OP_WRITE);
	success(ends[0].host->cq);
	success(ends[0].host->cq);
}

TEST(transfers_agree_with_the_model)
{
	static const enum fer_op ops[] = {FER_OP_SEND, FER_OP_WRITE, FER_OP_WRITE_IMM, FER_OP_READ};
	const char *wanted = getenv("FERRULE_SEEDS");
	const unsigned long seeds = wanted ? strtoul(wanted, NULL, 10) : USUAL_SEEDS;
	unsigned int seen[FER_STATUS_CANCELLED] = {0};
	uint64_t resends[2] = {0};

	for (seed = 1; seed <= seeds; seed++) {
		dice = (struct dice){seed};

		struct fer_connect_opts opts = connect_opts(256 << below(5));
		struct trial trial = {.op = ops[below(4)]};

		opts.transport.recovery = below(2) ? FER_RECOVERY_STANDARD : FER_RECOVERY_SELECTIVE;
		open_ends(FER_QP_RC, MEMORY, opts);
		draw_transfer(&trial);
		/* Lets the two agree on selective repeat. */
		POST(ends[0].qp, .op = FER_OP_WRITE);
		success(ends[0].host->cq);
		if (below(2))
			sim_set_faults(rig.sim, &(struct sim_faults){.loss = 0.05,
								     .duplicate = 0.02,
								     .reorder = 0.03,
								     .reorder_ns = 20 * SIM_US});
		run_trial(&trial);
		seen[trial.at_source.status]++;
		seen[trial.at_sink.status]++;
		resends[qp_info(ends[0].qp).recovery] +=
			counted(ends[0].host, FER_COUNTER_RETRANSMITS);
		free(trial.from.bytes);
		free(trial.wire.bytes);
		free(trial.to.bytes);
		rig_close(&rig);
	}
	assert_true(seen[FER_STATUS_BAD_GUARD] && seen[FER_STATUS_BAD_APP_TAG] &&
		    seen[FER_STATUS_BAD_REF_TAG]);
	assert_true(resends[FER_RECOVERY_STANDARD] && resends[FER_RECOVERY_SELECTIVE]);
}

static int name_the_seed(void **state __rte_unused)
{
	printf("stopped at seed %lu\n", seed);
	return 0;
}

int run_property_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(transfers_agree_with_the_model, name_the_seed)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
